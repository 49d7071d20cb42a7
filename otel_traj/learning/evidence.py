"""Signs of failure that one run shows by itself, whatever its score."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct

from otel_traj import jsontext
from otel_traj.document import Trajectory
from otel_traj.document.failures import GOOD_SCORE
from otel_traj.document.outcome import LIMITS
from otel_traj.document.transcript import ToolUse, Transcript
from otel_traj.learning.steps import Step
from otel_traj.providers.values import as_list

Kind = Literal[
    "extra_call",
    "missing_call",
    "other_argument",
    "tool_error",
    "loop",
    "bad_arguments",
    "model_error",
    "limit",
    "feedback",
]

_MAX_OF_A_KIND = 5
_LOOP = 3
_PATTERN_CHARS = 100
_DETAIL_CHARS = 200
# What differs between two errors of one kind: quotations, addresses, paths, codes and whatever holds a digit.
_PARTICULARS = re.compile(
    r"(?<!\w)'[^']*'|\"[^\"]*\"|`[^`]*`|[\w.+-]+@[\w.-]+|(?:\w+://|(?<!\S)[.~]*/|\w+/(?=[\w-]+[./]))[^\s,:]+"
    r"|#?[\w-]*\d[\w-]*(?:[.:/,]\d\w*)*|\b[A-Z]{6,}\b(?!:)"
)
_STATUS = re.compile(r"(?i:http|status|code|error)\W{1,3}([45]\d\d)\b|^([45]\d\d)\b")
_ERROR_PREFIX = re.compile(r"^error: ", re.IGNORECASE)
_TYPES: dict[str, type | tuple[type, ...]] = {
    "string": str,
    "number": (int, float),
    "integer": int,
    "boolean": bool,
    "array": list,
    "object": dict,
    "null": type(None),
}


class Mark(Struct, frozen=True, gc=False):
    """One piece of evidence. Marks with the same `kind` and `subject` make one mode."""

    kind: Kind
    subject: str
    title: str
    detail: str
    turn: int | None
    tool: str | None = None

    @property
    def key(self) -> tuple[Kind, str]:
        return self.kind, self.subject


def marks_of(run: Trajectory, transcript: Transcript | None, steps: Sequence[Step]) -> list[Mark]:
    """The signs of failure in one run, strongest first."""
    kinds = [_tool_errors(steps), _loops(steps)]
    if transcript:
        kinds += [_repeated_replies(transcript), _bad_arguments(transcript, steps), _endings(transcript)]
    kinds.append(_feedback(run, transcript))
    return [mark for marks in kinds for mark in list(marks)[:_MAX_OF_A_KIND]]


def pattern_of(error: str) -> str:
    """An error without its particulars. An HTTP status is no particular: 404 and 503 are two faults."""
    error = _ERROR_PREFIX.sub("", error[: 3 * _PATTERN_CHARS])
    status = _STATUS.search(error)
    kept = status and (status[1] or status[2])
    masked = _PARTICULARS.sub(lambda found: found[0] if found[0] == kept else "…", error)
    return jsontext.shorten(re.sub(r"…(?:[ ,]+…)+", "…", masked), _PATTERN_CHARS).rstrip(".")


def _tool_errors(steps: Sequence[Step]) -> Iterator[Mark]:
    """Errors after which that operation never succeeded. The latest comes first, as the run got past the others."""
    failing: dict[str, list[Step]] = defaultdict(list)
    for step in steps:
        if step.error is not None:
            failing[step.operation].append(step)
        elif step.result is not None:
            failing.pop(step.operation, None)
    for tries in sorted(failing.values(), key=lambda tries: -tries[-1].index):
        pattern = pattern_of(tries[-1].error or "")
        first = next(step for step in tries if pattern_of(step.error or "") == pattern)
        title = f"{first.operation} failed and never recovered" + (f": {pattern}" if pattern else "")
        detail = f"{first.operation} failed {_times(len(tries))} and did not succeed afterwards. {first.error}"
        yield Mark("tool_error", f"{first.operation}\n{pattern}", title, detail.strip(), first.turn, first.tool)


def _loops(steps: Sequence[Step]) -> Iterator[Mark]:
    """Marks calls that were repeated with the same result. A second call is no repeat if a change came between."""
    seen: dict[tuple[str, int, int | None], list[tuple[Step, int]]] = defaultdict(list)
    changes = 0
    for step in steps:
        calls = seen[step.tool, step.call, step.result]
        changes += step.effect == "write" and step.error is None and not calls
        calls.append((step, changes))
    repeated = [calls for calls in seen.values() if len(calls) >= _LOOP or (calls[1:] and calls[0][1] == calls[1][1])]
    named = set()
    for calls in sorted(repeated, key=len, reverse=True):
        step = calls[1][0]
        if step.tool not in named and (step.result is not None or len(calls) >= _LOOP):
            named.add(step.tool)
            title = f"{step.tool} was repeated with the same arguments and result"
            detail = f"The same call of {step.tool} was made {_times(len(calls))}."
            yield Mark("loop", step.tool, title, detail, step.turn, step.tool)


def _repeated_replies(transcript: Transcript) -> Iterator[Mark]:
    turns: dict[str, list[int]] = defaultdict(list)
    for turn in transcript.turns:
        if not turn.uses and (reply := turn.turn.reply) and (text := reply.text.strip()):
            turns[text].append(turn.index)
    if len(most := max(turns.values(), key=len, default=[])) >= _LOOP:
        yield Mark("loop", "", "The model repeated its reply", f"It gave one reply {_times(len(most))}.", most[1])


def _bad_arguments(transcript: Transcript, steps: Sequence[Step]) -> Iterator[Mark]:
    """Calls that break their tool's schema, unless a later call of the tool keeps to it."""
    schemas = {tool.name: tool.parameters for tool in transcript.data.tools}
    broken: dict[str, Mark] = {}
    for use, step in zip(transcript.uses, steps, strict=True):
        if fault := _call_fault(use, schemas.get(use.name)):
            fault = jsontext.shorten(fault, _PATTERN_CHARS)
            title = f"{step.tool} was called against its schema: {fault}"
            mark = Mark("bad_arguments", f"{step.tool}\n{fault}", title, f"{title}.", step.turn, step.tool)
            broken.setdefault(step.tool, mark)
        else:
            broken.pop(step.tool, None)
    yield from broken.values()


def _call_fault(use: ToolUse, schema: Any) -> str | None:
    if not (use.native and isinstance(schema, dict) and "properties" in schema):
        return None
    arguments = use.parsed_arguments
    return _fault(arguments, schema, "") if isinstance(arguments, dict) else "the arguments are no JSON object"


def _fault(value: Any, schema: Any, path: str) -> str | None:
    """Checks types, choices and keys. A full validator would also run a stranger's patterns and fetch its `$ref`s."""
    if not isinstance(schema, dict) or (value is None and schema.get("nullable")):
        return None
    options = schema.get("anyOf") or schema.get("oneOf")
    if isinstance(options, list) and all(faults := [_fault(value, option, path) for option in options]):
        return faults[0]
    types = [str(name).lower() for name in as_list(schema.get("type"))]
    if types and not any(_has_type(value, name) for name in types):
        return f"{path or 'the input'} is not of type {' or '.join(types)}"
    if isinstance(choices := schema.get("enum"), list) and value not in choices:
        return f"{path} is none of its choices"
    if isinstance(value, list):
        return next(filter(None, (_fault(item, schema.get("items"), path) for item in value)), None)
    if not isinstance(value, dict):
        return None
    prefix = f"{path}." if path else ""
    for name in as_list(schema.get("required")):
        if isinstance(name, str) and name not in value:
            return f"{prefix}{name} is missing"
    if isinstance(properties := schema.get("properties"), dict):
        is_closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
        for name, item in value.items():
            if is_closed and name not in properties:
                return f"{prefix}{name} is unknown"
            if fault := _fault(item, properties.get(name), prefix + name):
                return fault
    return None


def _has_type(value: Any, name: str) -> bool:
    if isinstance(value, float) and name == "integer":
        return value.is_integer()
    return name not in _TYPES or (isinstance(value, _TYPES[name]) and isinstance(value, bool) == (name == "boolean"))


def _endings(transcript: Transcript) -> Iterator[Mark]:
    last = transcript.main_turns[-1] if transcript.turns else None
    turn = next((each.index for each in reversed(transcript.turns) if each.turn is last), None)
    reasons = (transcript.data.metadata.stop_reason, last.stop_reason if last else None)
    if limit := next((LIMITS[reason] for reason in reasons if reason in LIMITS), None):
        title = f"The run reached its {limit} limit"
        yield Mark("limit", limit, title, f"{title}.", turn)
    elif (failure := transcript.failure) and (failure.text or (last and last.error)):
        pattern = pattern_of(failure.text)
        what = "A model call failed" if last and last.error else "The run ended in an error"
        detail = jsontext.shorten(f"{what}. {failure.text}", _DETAIL_CHARS)
        yield Mark("model_error", f"{what}\n{pattern}", f"{what}: {pattern}" if pattern else what, detail, turn)
    elif {"refusal", "content_filter"}.intersection(reasons):
        title = "The model refused, or its reply was filtered"
        yield Mark("model_error", "refusal", title, f"{title}.", turn)


def _feedback(run: Trajectory, transcript: Transcript | None) -> Iterator[Mark]:
    latest = {feedback.name: feedback for feedback in run.feedback if feedback.value is not None}
    turns = transcript.data.turns if transcript else []
    for name, feedback in latest.items():
        if feedback.value is not None and feedback.value < GOOD_SCORE:
            about = (i for i, turn in enumerate(turns) if turn.response_id and turn.response_id == feedback.response_id)
            detail = jsontext.shorten(f"{name} was {feedback.value:g}. {feedback.comment or ''}", _DETAIL_CHARS)
            turn = next(about, len(turns) - 1 if turns else None)
            yield Mark("feedback", name, f"The run got negative feedback: {name}", detail, turn)


def recovered_errors(steps: Sequence[Step], marks: Sequence[Mark]) -> list[str]:
    """A sentence for each error that is no mark, because its tool worked later."""
    marked = {mark.tool for mark in marks if mark.kind == "tool_error"}
    errors = Counter((s.tool, pattern_of(s.error)) for s in steps if s.error is not None and s.tool not in marked)
    return [
        f"{tool} failed {_times(count)} and worked later: {pattern}"
        for (tool, pattern), count in errors.most_common(_MAX_OF_A_KIND)
    ]


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")
