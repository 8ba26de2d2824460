"""Fills in the apology. Its input is what compensate.py printed."""

import json
import sys
from types import SimpleNamespace

from order import SKILL

if __name__ == "__main__":
    try:
        order = json.load(sys.stdin)
        coupon = SimpleNamespace(**order["coupon"])
    except (ValueError, KeyError, TypeError):
        sys.exit("Give this the output of compensate.py on stdin, for an order that got a coupon.")
    print((SKILL / "assets/apology.md").read_text(encoding="utf-8").format_map(order | {"coupon": coupon}), end="")
