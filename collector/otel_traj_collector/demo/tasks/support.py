"""A shop's support agent. It is rewarded if the shop's books end up as its policy demands."""

from functools import partial
from typing import Any

import otel_traj
from otel_traj_collector.demo.agent import Model
from otel_traj_collector.demo.model import OUTAGE, Script, after_rate_limit, at_once, call, say
from otel_traj_collector.demo.task import Task, World

_ORDERS = {
    "A-1042": {"item": "stoneware teapot", "price": 42.0, "shipping": 5.0, "delivered_days_ago": 2},
    "A-2210": {"item": "wool coat", "price": 180.0, "shipping": 0.0, "delivered_days_ago": 74},
    "A-3307": {"item": "desk lamp", "price": 35.0, "shipping": 5.0, "delivered_days_ago": None},
}
_POLICY = "Damaged goods: refund price and shipping. Unwanted goods: refund the price, within 30 days of delivery only."


def _shop(expected: list[tuple[str, Any]], _model: Model) -> World:
    changes: list[tuple[str, Any]] = []

    @otel_traj.tool
    def get_order(order_id: str) -> dict[str, Any]:
        """Look up an order."""
        if order_id not in _ORDERS:
            raise LookupError(f"there is no order {order_id}; ids look like A-1234")
        return _ORDERS[order_id]

    @otel_traj.tool
    def read_policy() -> str:
        """The shop's rules for refunds."""
        return _POLICY

    @otel_traj.tool
    def issue_refund(order_id: str, amount: float) -> str:
        """Pay money back to the customer."""
        changes.append((order_id, amount))
        return f"Refunded {amount:.2f} on {order_id}."

    @otel_traj.tool
    def change_address(order_id: str, address: str) -> str:
        """Redirect an order that is still to be delivered."""
        changes.append((order_id, address))
        return f"{order_id} now goes to {address}."

    tools = (get_order, read_policy, issue_refund, change_address)
    return World(tools, lambda answer: float(bool(answer) and changes == expected))


def _task(group: str, request: str, expected: list[tuple[str, Any]], *scripts: Script) -> Task:
    return Task(
        agent_id="support",
        instructions="You help the customers of an online shop. Read the policy before you pay anything.",
        group=group,
        request=request,
        new_world=partial(_shop, expected),
        scripts=scripts,
    )


_REDIRECT = call("change_address", order_id="A-3307", address="8 Mill Lane, Leeds")

TASKS = [
    _task(
        "broken-teapot",
        "The teapot from order A-1042 arrived in pieces. Please refund it.",
        [("A-1042", 47.0)],
        [
            at_once(call("get_order", order_id="A-1042"), call("read_policy")),
            call("issue_refund", order_id="A-1042", amount=47.0),
            say("Sorry about the teapot. I have refunded 47.00: its price and the shipping."),
        ],
        [
            call("get_order", order_id="A-1042"),
            call("issue_refund", order_id="A-1042", amount=42.0),
            say("I have refunded 42.00, the price of the teapot."),
        ],
        [call("get_order", order_id="A-1042"), OUTAGE],
    ),
    _task(
        "late-return",
        "I never wore the coat from order A-2210. Can I still return it?",
        [],
        [
            at_once(call("get_order", order_id="A-2210"), call("read_policy")),
            say("I'm afraid not. Returns close after 30 days, and the coat was delivered 74 days ago."),
        ],
        [
            call("get_order", order_id="A-2210"),
            call("issue_refund", order_id="A-2210", amount=180.0),
            say("Of course. 180.00 is on its way to your card."),
        ],
        [
            after_rate_limit(call("read_policy")),
            call("get_order", order_id="A-2210"),
            say("Unfortunately the 30 days for returning the coat have passed."),
        ],
    ),
    _task(
        "new-address",
        "I have moved. Please deliver order A-3307 to 8 Mill Lane, Leeds.",
        [("A-3307", "8 Mill Lane, Leeds")],
        [_REDIRECT, say("Done. Your order now goes to 8 Mill Lane, Leeds.")],
        [
            call("get_order", order_id="3307"),
            call("get_order", order_id="A-3307"),
            _REDIRECT,
            say("Your desk lamp is still on its way, so I have redirected it to 8 Mill Lane, Leeds."),
        ],
        [call("get_order", order_id="A-3307"), say("I have updated your address.")],
    ),
]
