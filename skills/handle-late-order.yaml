name: handle-late-order
description: Handle a late order in one call, by fixed steps. Looks it up, judges the delay, issues the coupon and writes the apology.
version: "1.0"
parameters:
  order_id: {type: string, required: true, description: "Such as A1002."}
steps:
  - id: order
    uses: run_skill_script
    with: {skill: compensate-delay, script: scripts/order.py, args: ["{{ order_id }}"]}
  - id: coupon
    if: steps.order.json.days_late > 0
    uses: run_skill_script
    with: {skill: compensate-delay, script: scripts/compensate.py, args: ["{{ order_id }}"]}
  - id: apology
    if: steps.coupon.json.coupon
    uses: run_skill_script
    with: {skill: compensate-delay, script: scripts/apology.py, stdin: "{{ steps.coupon.text }}"}
output: >-
  {{ steps.apology.text or "No compensation is due. Days late: " ~ steps.order.json.days_late }}
