"""The text that a model reads. Stored text is quoted line by line, so that it cannot end its quotation.

`document/recalled.py` must know each kind of line written here, to find the text again in a later run.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from otel_traj import jsontext
from otel_traj.document.recalled import CLOSING, OPENING, PREAMBLE, Notice, heading, without_marks, without_recalled
from otel_traj.recall.digests import Digest, DigestStep

# What would close a tag or a turn in the prompt around the text: </tool_result>, <|im_end|>, [/INST].
_MARKUP = re.compile(r"<(?=[/|\uff5c]|(?:start|end)_of_turn)|\[(?=/?(?:INST|TOOL_[A-Z]+)\])")
_NAME = re.compile(r"[\w.-]+", re.ASCII)
_TOKEN = re.compile(r"[A-Z]?[a-z]{1,5}|[A-Z]{1,2}|[^ ]", re.ASCII)
_SOURCES = {"reward": "from a reward", "direct": "set directly", "judge": "from an LLM judge, which can be wrong"}
_MAX_LESSONS = 3


class _Detail(NamedTuple):
    """How many characters or items of each kind are shown."""

    prose: int
    steps: int
    arguments: int
    value: int
    result: int


_FULL = [_Detail(2000, 60, 20, 600, 600), _Detail(1000, 50, 12, 200, 240), _Detail(600, 40, 8, 120, 120)]
_COMPACT = [_Detail(400, 12, 6, 160, 100), _Detail(300, 10, 6, 100, 50), _Detail(200, 8, 4, 60, 0)]
_TERSE = [_Detail(140, 6, 3, 30, 0), _Detail(100, 4, 2, 24, 0), _Detail(60, 2, 0, 20, 0), _Detail(24, 0, 0, 12, 0)]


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
    for count in range(len(digests), 0, -1):
        shown = sorted(digests[:count], key=lambda digest: digest.is_warning)
        for detail in [*_COMPACT, *(_TERSE if count == 1 else _TERSE[:1])]:
            if tokens(text := _framed(shown, detail, whole=False)) <= max_tokens:
                return text, [digest.record.id for digest in shown]
    return notice(Notice.NO_ROOM), []


def whole_run(digest: Digest, max_tokens: int) -> str:
    """One run at length, with the steps of a bad one too."""
    texts = (_framed([digest], detail, whole=True) for detail in [*_FULL, *_COMPACT, *_TERSE])
    return next((text for text in texts if tokens(text) <= max_tokens), notice(Notice.TOO_LONG))


def _framed(digests: Sequence[Digest], detail: _Detail, *, whole: bool) -> str:
    entries = ["\n".join(_entry(digest, detail, whole)) for digest in digests]
    return notice("\n\n".join([PREAMBLE, *entries]))


def _entry(digest: Digest, detail: _Detail, whole: bool) -> Iterator[str]:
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
        # Models imitate what they are shown, so a bad run's arguments and answer are left out.
        if detail.steps and (tools := list(dict.fromkeys(step.tool for step in digest.steps if step.tool))):
            yield f"Tools it tried: {', '.join(name(tool, 64) for tool in tools[: detail.steps])}"
        errors = [step.error for step in digest.steps if step.error]
        if error := digest.error or (errors[-1] if errors else None):
            yield f"Error: {quoted(error, detail.prose)}"
        return
    yield from _actions(digest.steps, detail)
    for label, text in (("Answer", digest.answer), ("Record", digest.summary), ("Error", digest.error)):
        if text:
            yield f"{label}: {quoted(text, detail.prose)}"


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
    left_out = range(detail.steps // 2, len(steps) - detail.steps // 2)
    for index, step in enumerate(steps):
        if index not in left_out:
            yield f"{index + 1}. {_action(step, detail)}"
        elif index == left_out.start:
            yield f"({len(left_out)} more)"


def _action(step: DigestStep, detail: _Detail) -> str:
    if step.tool is None:
        action = f"said {quoted(step.text, detail.value)}"
    else:
        action = f"{name(step.tool, 64)}({_arguments(step.text, detail)})"
    if step.error is not None:
        return f"{action} -> error {quoted(step.error, max(detail.result, detail.value))}"
    return f"{action} -> {quoted(step.result, detail.result)}" if step.result and detail.result else action


def _arguments(text: str, detail: _Detail) -> str:
    given = jsontext.parsed(text)
    if not isinstance(given, dict):
        return quoted(text, detail.value) if text.strip() else ""
    shown = [f"{name(key, 40)}={_value(value, detail.value)}" for key, value in [*given.items()][: detail.arguments]]
    return ", ".join(shown if len(shown) == len(given) else [*shown, "…"])


def _value(value: Any, width: int) -> str:
    text = jsontext.as_text(value)
    is_literal = value is None or isinstance(value, int | float)
    return text if is_literal and len(text) <= width else quoted(text, width)
