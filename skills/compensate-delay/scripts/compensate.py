"""Looks an order up, judges its delay, and issues the coupon that the policy allows."""

import json
import os
import re
import secrets
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path
from typing import NamedTuple

from order import SKILL, order_from_arguments

POLICY_ROW = re.compile(r"^\|\s*(\d+)\s*\|\s*([\d.]+)%\s*\|\s*([\d.]+)\s*\|", re.MULTILINE)
CENT = Decimal("0.01")


class Tier(NamedTuple):
    """Holds one row of the policy's table."""

    days_late: int
    percent: Decimal
    cap: Decimal


def read_policy() -> list[Tier]:
    policy = (SKILL / "references/policy.md").read_text(encoding="utf-8")
    tiers = []
    for days_late, percent, cap in POLICY_ROW.findall(policy):
        tiers.append(Tier(int(days_late), Decimal(percent), Decimal(cap)))
    return tiers


def amount_due(order: dict) -> Decimal | None:
    """Returns the coupon's amount under the highest tier that the delay reaches, or None if it reaches none."""
    reached = [tier for tier in read_policy() if order["days_late"] >= tier.days_late]
    if not reached:
        return None
    tier = max(reached)
    share = Decimal(order["total"]) * tier.percent / 100
    return min(share, tier.cap).quantize(CENT, ROUND_HALF_UP)


def issue(order_id: str, amount: Decimal) -> dict:
    """Records a new coupon for the order and returns it, or returns the one that it has already."""
    record = Path("coupons", f"{order_id}.json")
    record.parent.mkdir(exist_ok=True)
    coupon = {"code": f"SORRY-{secrets.token_hex(4).upper()}", "amount": str(amount)}
    draft = record.with_name(f".{coupon['code']}")
    draft.write_text(json.dumps(coupon))
    try:
        # This fails if the order has a coupon, even one that another run has just issued.
        os.link(draft, record)
    except FileExistsError:
        return {**json.loads(record.read_text()), "issued_before": True}
    finally:
        draft.unlink()
    return {**coupon, "issued_before": False}


def main() -> None:
    order = order_from_arguments(__doc__)
    amount = amount_due(order)
    coupon = issue(order["order_id"], amount) if amount else None
    print(json.dumps({**order, "coupon": coupon}, indent=2))


if __name__ == "__main__":
    main()
