"""Looks an order up, judges its delay, and issues the coupon that the policy allows."""

import json
import os
import re
import secrets
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

from order import SKILL, order_from_arguments

POLICY_ROW = re.compile(r"^\|\s*(\d+)\s*\|\s*([\d.]+)%\s*\|\s*([\d.]+)\s*\|", re.MULTILINE)


def amount_due(order: dict) -> Decimal | None:
    rows = POLICY_ROW.findall((SKILL / "references/policy.md").read_text(encoding="utf-8"))
    reached = [
        (int(days), Decimal(percent), Decimal(cap)) for days, percent, cap in rows if order["days_late"] >= int(days)
    ]
    if not reached:
        return None
    _, percent, cap = max(reached)
    return min(Decimal(order["total"]) * percent / 100, cap).quantize(Decimal("0.01"), ROUND_HALF_UP)


def issue(order_id: str, amount: Decimal) -> dict:
    record = Path("coupons", f"{order_id}.json")
    record.parent.mkdir(exist_ok=True)
    coupon = {"code": f"SORRY-{secrets.token_hex(4).upper()}", "amount": str(amount)}
    draft = record.with_name(f".{coupon['code']}")
    draft.write_text(json.dumps(coupon))
    try:
        os.link(draft, record)  # Fails if the order has a coupon, even one that another run has just issued.
    except FileExistsError:
        return {**json.loads(record.read_text()), "issued_before": True}
    finally:
        draft.unlink()
    return {**coupon, "issued_before": False}


if __name__ == "__main__":
    order = order_from_arguments(__doc__)
    amount = amount_due(order)
    print(json.dumps({**order, "coupon": issue(order["order_id"], amount) if amount else None}, indent=2))
