"""Fills in the apology. Its input is what compensate.py printed."""

import json
import sys
from types import SimpleNamespace

from order import SKILL


def main() -> None:
    try:
        order = json.load(sys.stdin)
        coupon = SimpleNamespace(**order["coupon"])  # The template says {coupon.code}.
    except (ValueError, KeyError, TypeError):
        sys.exit("Give this the output of compensate.py on stdin, for an order that got a coupon.")
    template = (SKILL / "assets/apology.md").read_text(encoding="utf-8")
    print(template.format_map(order | {"coupon": coupon}), end="")


if __name__ == "__main__":
    main()
