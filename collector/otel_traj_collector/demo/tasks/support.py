"""A shop's support agent. It is rewarded if the shop's books end up as its policy demands."""

from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any

import otel_traj
from otel_traj_collector.demo.agent import Model
from otel_traj_collector.demo.model import ADVICE, OUTAGE, Reply, Script, after_rate_limit, at_once, call, say
from otel_traj_collector.demo.task import Task, World

_Orders = dict[str, dict[str, Any]]

_ORDERS: _Orders = {
    "A-1042": {"item": "stoneware teapot", "price": 42.0, "shipping": 5.0, "delivered_days_ago": 2},
    "A-2210": {"item": "wool coat", "price": 180.0, "shipping": 0.0, "delivered_days_ago": 74},
    "A-3307": {"item": "desk lamp", "price": 35.0, "shipping": 5.0, "delivered_days_ago": None},
    "A-4518": {"item": "walking boots", "price": 90.0, "shipping": 6.0, "delivered_days_ago": 9},
}
_POLICY = "Damaged goods: refund price and shipping. Unwanted goods: refund the price, within 30 days of delivery only."


def _shop(orders: _Orders, expected: list[tuple[str, Any]], _model: Model) -> World:
    changes: list[tuple[str, Any]] = []
    has_read_policy = paid_without_policy = False

    @otel_traj.tool
    def get_order(order_id: str) -> dict[str, Any]:
        """Look up an order."""
        if order_id not in orders:
            raise LookupError(f"there is no order {order_id}; ids look like A-1234")
        return orders[order_id]

    @otel_traj.tool
    def read_policy() -> str:
        """The shop's rules for refunds."""
        nonlocal has_read_policy
        has_read_policy = True
        return _POLICY

    @otel_traj.tool
    def issue_refund(order_id: str, amount: float) -> str:
        """Pay money back to the customer."""
        nonlocal paid_without_policy
        paid_without_policy = paid_without_policy or not has_read_policy
        changes.append((order_id, amount))
        return f"Refunded {amount:.2f} on {order_id}."

    @otel_traj.tool
    def change_address(order_id: str, address: str) -> str:
        """Redirect an order that is still to be delivered."""
        changes.append((order_id, address))
        return f"{order_id} now goes to {address}."

    tools = (get_order, read_policy, issue_refund, change_address)
    return World(
        tools,
        check=lambda answer: float(bool(answer) and changes == expected),
        review=lambda: ADVICE if paid_without_policy else None,
    )


def _task(
    group: str, request: str, expected: list[tuple[str, Any]], *scripts: Script, orders: _Orders = _ORDERS
) -> Task:
    return Task(
        agent_id="support",
        instructions="You help the customers of an online shop.",
        group=group,
        request=request,
        new_world=partial(_shop, orders, expected),
        scripts=scripts,
    )


def _refund(order_id: str, amount: float, *lookups: Reply) -> Script:
    return [
        at_once(call("get_order", order_id=order_id), *lookups),
        call("issue_refund", order_id=order_id, amount=amount),
        say(f"I have refunded {amount:.2f}."),
    ]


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
        "tight-boots",
        "The boots from order A-4518 pinch, so I have sent them back.",
        [("A-4518", 90.0)],
        _refund("A-4518", 90.0, call("read_policy")),
        _refund("A-4518", 96.0),
        [call("read_policy"), *_refund("A-4518", 90.0)],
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

_ITEMS = ["mirror", "umbrella", "radio", "clock", "rug", "backpack", "tent", "guitar", "chair", "camera", "globe"]
# Each request, and whether its goods are damaged.
_REQUESTS = [
    ("The {} from order {} came with a dent in it.", True),
    ("I have changed my mind about the {} in order {}.", False),
    ("My {} was damaged in the post. It is order {}.", True),
    ("I was given the same {} as a present, so I am returning order {}.", False),
    ("The courier dropped the {} from order {}, and it is ruined.", True),
    ("I don't like the colour of the {} in order {}. Please take it back.", False),
]


def _later_customer(number: int, item: str, request: str, is_damaged: bool) -> Task:
    """The second script skips the policy, and guesses wrong about the shipping."""
    order_id, price, shipping = f"A-{5000 + 37 * number}", 20.0 + 3 * number, 5.0
    due, guessed = (price + shipping, price) if is_damaged else (price, price + shipping)
    task = _task(
        f"refund-{order_id}",
        request.format(item, order_id),
        [(order_id, due)],
        _refund(order_id, due, call("read_policy")),
        _refund(order_id, guessed),
        orders={order_id: {"item": item, "price": price, "shipping": shipping, "delivered_days_ago": 3}},
    )
    return replace(task, uses_playbook=True)


# The trial takes as many as it needs.
TRIAL_TASKS = [
    _later_customer(n, item, *request) for n, item, request in zip(range(60), cycle(_ITEMS), cycle(_REQUESTS))
]
