import random

import pytest

from otel_traj.dialects.letta.reprs import parse

AWKWARD = [
    "<Role.user: 'user'>",
    "it's",
    '"',
    "'\"",
    "\\",
    "\\n",
    "\n\t\r",
    "\0",
    "é",
    "\u2028",
    "\U000e0001",
    "😀",
    ")]}",
    "a=1, ",
]


def any_value(dice, depth=0):
    text = "".join(dice.choices(AWKWARD, k=dice.randrange(4)))
    size = range(dice.randrange(4) if depth < 4 else 0)
    match dice.randrange(5):
        case 0:
            return [any_value(dice, depth + 1) for _ in size]
        case 1:
            return {f"{text}{index}": any_value(dice, depth + 1) for index in size}
        case 2:
            return dice.choice([None, True, False, 0, -17, 2**70, 1.5, -1e-7, 1e22])
    return text


def test_plain_data_comes_back_as_it_was():
    dice = random.Random(5)
    for value in (any_value(dice) for _ in range(2000)):
        assert parse(repr(value)) == (value, True)


def test_objects_become_plain_data():
    text = (
        "[M(role=<Role.user: 'user'>, at=datetime.datetime(2026, 1, 2, tzinfo=datetime.timezone.utc), pair=(1,), "
        "kinds={'a', 'b'}, client=<a.B object at 0x7f>, raw=b'\\x00)', limit=-inf, lone='\\ud800')]"
    )
    fields = {"role": "user", "at": {"tzinfo": None}, "pair": [1], "kinds": ["a", "b"]}
    assert parse(text) == ([fields | {"client": None, "raw": None, "limit": None, "lone": "\ufffd"}], True)


def test_code_is_not_run(tmp_path):
    parse(f"open({str(tmp_path / 'made')!r}, 'w')")
    assert list(tmp_path.iterdir()) == []


def test_a_cut_list_keeps_its_whole_items():
    assert parse("[M(a=1), M(a='long te... (truncated, original size: 3000000 chars)") == ([{"a": 1}], False)


@pytest.mark.parametrize(
    "text",
    ["", ")", "a=", "{'a': 'b", "<dict with 9 items>", "[" * 100_000, "<" * 100_000, "[" + "9" * 100_000 + " <", 7],
    ids=range(9),
)
def test_anything_else_is_not_whole(text):
    value, whole = parse(text)
    assert not whole
    assert not isinstance(value, dict)
