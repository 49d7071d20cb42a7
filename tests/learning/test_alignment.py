import random

import pytest

from otel_traj.document.transcript import Transcript
from otel_traj.learning import align, steps_of
from support.tries import call, run


def steps(calls):
    return steps_of(Transcript.of(run(1, *calls).data))


def aligned(left, right):
    return [(pair.left, pair.right, pair.kind) for pair in align(steps(left), steps(right))]


A, B, C = (call("get_order", f"order {n}", id=n) for n in range(3))


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        (
            [call("think", thought="Hm"), A, B],
            [A, B],
            [(0, None, "thought"), (1, 0, "same"), (2, 1, "same")],
        ),
        ([call("think", thought="Hm"), A], [call("think", thought="So"), A], [(0, 0, "thought"), (1, 1, "same")]),
        ([A, B, C], [B, C], [(0, None, "only"), (1, 0, "same"), (2, 1, "same")]),
        ([A, B, C], [B, C, A], [(0, None, "moved"), (1, 0, "same"), (2, 1, "same"), (None, 2, "moved")]),
        ([call("get_day", "2024-05-20")], [call("get_day", "2024-05-21")], [(0, 0, "result")]),
        ([("pay", '{"a": 1, "b": 2}', "ok")], [("pay", '{"b":2,"a":1}', "ok")], [(0, 0, "same")]),
        (
            [call("pay", id=1, sum=5), call("pay", id=2, sum=5)],
            [call("pay", id=2, sum=6)],
            [(0, None, "only"), (1, 0, "arguments")],
        ),
        ([], [A], [(None, 0, "only")]),
    ],
    ids=["extra thought", "reworded", "extra lookup", "moved", "a date", "spelling", "nearest call", "no calls"],
)
def test_steps_are_paired(left, right, expected):
    assert aligned(left, right) == expected


def test_every_step_stands_once_and_in_order():
    generator = random.Random(0)
    stock = steps([call(tool, id=n) for tool in ("think", "get_order", "pay") for n in range(3)])
    for _ in range(300):
        left, right = (generator.choices(stock, k=generator.randrange(12)) for _ in range(2))
        pairs = align(left, right)
        assert [pair.left for pair in pairs if pair.left is not None] == list(range(len(left)))
        assert [pair.right for pair in pairs if pair.right is not None] == list(range(len(right)))
        assert all(left[p.left].tool == right[p.right].tool for p in pairs if None not in (p.left, p.right))
