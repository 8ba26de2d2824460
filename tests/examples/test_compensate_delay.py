import json

from tests.support import EXAMPLES


async def test_coupons_follow_the_policy_and_are_issued_once(world):
    async with world.serve(skills=[str(EXAMPLES)]) as session:

        async def coupon(order):
            text = await session.ok(
                "run_skill_script", skill="compensate-delay", script="scripts/compensate.py", args=[order]
            )
            return json.JSONDecoder().raw_decode(text.partition("\n")[2])[0]["coupon"]

        coupons = [await coupon(f"A100{number}") for number in range(1, 6)]
        assert [each and each["amount"] for each in coupons] == [None, "12.95", "50.00", None, "63.00"]
        assert await coupon("a1002") == coupons[1] | {"issued_before": True}
        assert "There is no order" in await session.fails(
            "run_skill_script", skill="compensate-delay", script="order", args=["B7"]
        )
