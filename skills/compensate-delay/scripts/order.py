"""Looks an order up and says how late it is. Changes nothing."""

import argparse
import csv
import json
import sys
from datetime import date
from pathlib import Path

SKILL = Path(__file__).resolve().parent.parent


def look_up(order_id: str) -> dict:
    """Returns the order with its `days_late`, which run until today if it has not been delivered."""
    with open(SKILL / "data/orders.csv", encoding="utf-8-sig", newline="") as file:
        orders = {row["order_id"]: row for row in csv.DictReader(file)}
    order = orders.get(order_id.strip().lstrip("#").upper())
    if order is None:
        sys.exit(f"There is no order {order_id!r}. The orders are {', '.join(orders)}.")
    arrived = date.fromisoformat(order["delivered"]) if order["delivered"] else date.today()
    promised = date.fromisoformat(order["promised"])
    days_late = max(0, (arrived - promised).days)
    return {**order, "delivered": order["delivered"] or None, "days_late": days_late}


def order_from_arguments(description: str) -> dict:
    """Returns the order that the command line names."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("order_id", help="such as A1002")
    return look_up(parser.parse_args().order_id)


if __name__ == "__main__":
    print(json.dumps(order_from_arguments(__doc__), indent=2))
