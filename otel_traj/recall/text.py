"""The text that a model reads. Stored text is quoted line by line, so that it cannot end its quotation.

`document/recalled.py` must know each kind of line written here, to find the text again in a later run.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from otel_traj import jsontext
from otel_traj.document.recalled import CLOSING, OPENING, PREAMBLE, Notice, heading, without_marks, without_recalled

if TYPE_CHECKING:  # An agent's process needs only `notice`, and should not load the analysis of runs.
    from otel_traj.recall.digests import Digest, DigestStep

# What would close a tag or a turn in the prompt around the text: </tool_result>, <|im_end|>, [/INST].
_MARKUP = re.compile(r"<(?=[/|\uff5c]|(?:start|end)_of_turn)|\[(?=/?(?:INST|TOOL_[A-Z]+)\])")
_NAME = re.compile(r"[\w.-]+", re.ASCII)
_TOKEN = re.compile(r"[A-Z]?[a-z]{1,5}|[A-Z]{1,2}|[^ ]", re.ASCII)
_SOURCES = {"reward": "from a reward", "direct": "set directly", "judge": "from an LLM judge, which can be wrong"}
_MAX_LESSONS = 3
# The effects of steps, in the order in which a long run keeps them. None is a reply.
_CALLS, _TALK = ("write", "handoff", "read"), (None, "thought")


class _Width(NamedTuple):
    """How many of a call's arguments are shown, and how many characters of each and of its result."""

    arguments: int
    value: int
    result: int


class _Detail(NamedTuple):
    """How many characters of prose and how many steps are shown. Calls that change state have their own limits."""

    prose: int
    steps: int
    step: _Width
    changes: int
    change: _Width
    # The longest run with tool calls whose replies and thoughts are shown too.
    talk: float = 0


_FULL = [
    _Detail(2000, 60, _Width(20, 600, 600), 60, _Width(20, 600, 600), talk=math.inf),
    _Detail(1000, 50, _Width(12, 200, 240), 60, _Width(20, 300, 240), talk=math.inf),
    _Detail(600, 40, _Width(8, 120, 120), 60, _Width(20, 200, 120), talk=math.inf),
]
_COMPACT = [
    _Detail(400, 24, _Width(6, 160, 100), 24, _Width(12, 240, 100), talk=12),
    _Detail(300, 12, _Width(6, 100, 50), 24, _Width(12, 160, 80), talk=6),
    _Detail(200, 8, _Width(4, 60, 0), 20, _Width(12, 100, 60), talk=4),
    _Detail(140, 6, _Width(3, 30, 0), 16, _Width(12, 60, 40), talk=4),
    _Detail(140, 4, _Width(3, 30, 0), 16, _Width(6, 30, 30), talk=4),
]
# These levels are used only when a single run is shown.
_TERSE = [
    _Detail(140, 4, _Width(3, 30, 0), 16, _Width(3, 30, 0)),
    _Detail(140, 4, _Width(3, 30, 0), 8, _Width(3, 30, 0)),
    _Detail(100, 4, _Width(2, 24, 0), 4, _Width(2, 24, 0)),
    _Detail(60, 2, _Width(0, 20, 0), 2, _Width(0, 20, 0)),
    _Detail(24, 0, _Width(0, 12, 0), 0, _Width(0, 12, 0)),
]


def quoted(text: str, width: int) -> str:
    """At most `width` characters of `text`, as a JSON string."""
    words = " ".join(without_recalled(text).split(maxsplit=width)[:width])
    # Invisible characters can hide instructions from whoever reviews a run.
    line = " ".join("".join(filter(str.isprintable, words[: width * 4])).split())
    if len(line) > width:
        line = line[: width - 1].rstrip() + "…"
    return json.dumps(_MARKUP.sub(r"\g<0> ", without_marks(line)), ensure_ascii=False)


def name(text: str, width: int) -> str:
    """A tool's or an argument's name, which needs quotes only if it does not look like one."""
    return text if len(text) <= width and _NAME.fullmatch(text) else quoted(text, width)


def tokens(text: str) -> int:
    """An estimate that errs high, since the model that will read the text is not known."""
    return len(_TOKEN.findall(text)) + (len(text.encode()) - len(text)) // 2


def notice(sentence: str) -> str:
    """Our own words, in place of results. They are marked too, so that they never count as part of a task."""
    return f"{OPENING}\n{sentence}\n{CLOSING}"


def results(digests: Sequence[Digest], max_tokens: int) -> tuple[str, list[str]]:
    """The text, and the ids that fitted. A result is dropped before the others get too short to be of use."""
    entry = cache(lambda place, detail: _entry(digests[place], detail, whole=False))
    for count in range(len(digests), 0, -1):
        shown = sorted(range(count), key=lambda place: digests[place].is_warning)
        for detail in _COMPACT if count > 1 else [*_COMPACT, *_TERSE]:
            if tokens(text := _framed(entry(place, detail) for place in shown)) <= max_tokens:
                return text, [digests[place].record.id for place in shown]
    return notice(Notice.NO_ROOM), []


def whole_run(digest: Digest, max_tokens: int) -> str:
    """One run at length, with the steps of a bad one too."""
    texts = (_framed([_entry(digest, detail, whole=True)]) for detail in [*_FULL, *_COMPACT, *_TERSE])
    return next((text for text in texts if tokens(text) <= max_tokens), notice(Notice.TOO_LONG))


def _framed(entries: Iterable[str]) -> str:
    return notice("\n\n".join([PREAMBLE, *entries]))


def _entry(digest: Digest, detail: _Detail, *, whole: bool) -> str:
    return "\n".join(_lines(digest, detail, whole))


def _lines(digest: Digest, detail: _Detail, whole: bool) -> Iterator[str]:
    record = digest.record
    yield heading(record.id)
    yield _verdict(digest)
    if digest.task:
        yield f"Task: {quoted(digest.task, detail.prose)}"
    for lesson in record.lessons[: _MAX_LESSONS if detail.steps else 1]:
        yield f"Lesson: {quoted(lesson, detail.prose)}"
    if record.score_reasoning and not digest.is_misjudged and (whole or (digest.is_warning and detail.steps)):
        yield f"Reason for the score: {quoted(record.score_reasoning, detail.prose)}"
    if digest.is_warning and not whole:
        yield from _warning(digest, detail)
        return
    yield from _actions(digest.steps, detail)
    for label, text in (("Answer", digest.answer), ("Record", digest.summary), ("Error", digest.error)):
        if text:
            yield f"{label}: {quoted(text, detail.prose)}"


def _warning(digest: Digest, detail: _Detail) -> Iterator[str]:
    """Describes a bad run. Only the step at fault is spelt out, since models imitate what they are shown."""
    cause = digest.cause if detail.steps else None
    step = cause.step if cause else None
    if cause and step:
        number = next(number for number, each in enumerate(digest.steps, 1) if each is step)
        action = _action(step, detail.change, cause.arguments)
        yield f"{'Deciding' if cause.is_sure else 'Suspect'} step: {number}. {action}"
    if cause:
        yield f"Evidence: {quoted(cause.evidence, detail.prose)}"
    if detail.steps and (tools := list(dict.fromkeys(each.tool for each in digest.steps if each.tool))):
        yield f"Tools it tried: {', '.join(name(tool, 64) for tool in tools[: detail.steps])}"
    errors = [each.error for each in digest.steps if each.error]
    if (error := digest.error or (errors[-1] if errors else None)) and not (step and step.error == error):
        yield f"Error: {quoted(error, detail.prose)}"


def _verdict(digest: Digest) -> str:
    record = digest.record
    if record.outcome_score is None:
        kind, score = "Unchecked example.", "No score: nobody has checked the result."
    else:
        source = _SOURCES.get(record.score_source or "")
        kind, score = "Good example.", f"Score {record.outcome_score:.2g} of 1{f', {source}' if source else ''}."
    if record.judge_score is not None and record.score_source != "judge":
        score += f" An LLM judge gave {record.judge_score:.2g}."
    if digest.is_misjudged and record.lessons:
        score += " It misread the run, so doubt its lessons."
    ending = f" {digest.bad_ending}." if digest.bad_ending else ""
    return f"{'Warning: this run went badly. Do not copy it.' if digest.is_warning else kind}{ending} {score}"


def _actions(steps: list[DigestStep], detail: _Detail) -> Iterator[str]:
    if not (steps and detail.steps):
        return
    yield "Actions:"
    following = 0
    for index in [*_kept(steps, detail), len(steps)]:
        left_out = steps[following:index]
        # Where only talk is left out, the numbers show the gap.
        if any(step.effect not in _TALK for step in left_out) or (left_out and not _has_actions(steps)):
            yield f"({len(left_out)} more)"
        following = index + 1
        for step in steps[index:following]:
            yield f"{following}. {_action(step, detail.change if step.effect == 'write' else detail.step)}"


def _has_actions(steps: list[DigestStep]) -> bool:
    """Whether any step reads or changes something. If none does, the agent acts through its replies."""
    return any(step.effect in ("write", "read") for step in steps)


def _kept(steps: list[DigestStep], detail: _Detail) -> list[int]:
    """The indexes of the steps to show. Among steps of one kind, those in the middle are dropped first."""
    with_talk = len(steps) <= detail.talk or not _has_actions(steps)
    kept: list[int] = []
    for effect in _CALLS + _TALK if with_talk else _CALLS:
        for failed in (False, True) if effect == "write" else (True, False):
            places = [i for i, step in enumerate(steps) if (step.effect, step.error is not None) == (effect, failed)]
            room = max(0, (detail.changes if effect == "write" else detail.steps) - len(kept))
            kept += places if len(places) <= room else places[: room // 2] + places[len(places) - (room + 1) // 2 :]
    return sorted(kept)


def _action(step: DigestStep, width: _Width, only: Sequence[str] = ()) -> str:
    if step.tool is None:
        action = f"said {quoted(step.text, width.value)}"
    else:
        action = f"{name(step.tool, 64)}({_arguments(step.text, width, only)})"
    if step.error is not None:
        return f"{action} -> error {quoted(step.error, max(width.result, width.value))}"
    return f"{action} -> {quoted(step.result, width.result)}" if step.result and width.result else action


def _arguments(text: str, width: _Width, only: Sequence[str]) -> str:
    given = jsontext.parsed(text)
    if not isinstance(given, dict):
        return quoted(text, width.value) if text.strip() else ""
    keys = [key for key in given if key in only or not only][: width.arguments]
    shown = [f"{name(key, 40)}={_value(given[key], width.value)}" for key in keys]
    return ", ".join(shown if len(shown) == len(given) else [*shown, "…"])


def _value(value: Any, width: int) -> str:
    text = jsontext.as_text(value)
    is_literal = value is None or isinstance(value, int | float)
    return text if is_literal and len(text) <= width else quoted(text, width)
