"""What the analysis keeps of a run. Its size has a limit, however long the run was."""

import re
import sys
from array import array
from datetime import UTC, datetime

from msgspec import Struct

from otel_traj import jsontext
from otel_traj.document import Message, Trajectory
from otel_traj.document.failures import run_failed
from otel_traj.document.outcome import typed_text
from otel_traj.document.recalled import without_recalled
from otel_traj.document.record import parse_time, raw_metadata
from otel_traj.document.transcript import Transcript
from otel_traj.learning.evidence import Mark, marks_of, recovered_errors
from otel_traj.learning.steps import Step, checksum, steps_of

_WHOLE_STEPS = 100
_MAX_STEPS = 300
_MAX_WORDS = 120
_READ_CHARS = 4000
_TASK_CHARS = 200
_WORD = re.compile(r"\w+")
_DIGIT = re.compile(r"\d")
_ID_CHARS = 5


class Digest(Struct, kw_only=True, eq=False):
    id: str
    agent_id: str
    group: str | None
    task: str | None
    # A hash of all that the user asked, and hashes of its first words.
    request: int | None
    words: "array[int]"
    # The hashes of the words that have a digit, and of those among them that are long enough to be an id.
    numbers: "array[int]"
    ids: "array[int]"
    time: datetime
    # Whether the run has a start time of its own. If not, `time` is when it was stored.
    is_dated: bool
    failed: bool
    is_scored: bool
    # Whether the run has a score, or completed or failed. Other runs are neither failures nor successes.
    is_decided: bool
    last_turn: int | None
    # A long run keeps only the calls that may change state, and the first successful call of each other operation.
    steps: list[Step]
    has_all_steps: bool
    # Whether its turns were recorded, and `steps` has every call that may change state.
    is_comparable: bool
    marks: list[Mark]
    notes: list[str]
    cost_usd: float | None
    tokens: int | None


def digest(run: Trajectory, cost_usd: float | None = None) -> Digest:
    transcript = Transcript.of(run.data)
    steps, requests = (steps_of(transcript), transcript.requests) if transcript else ([], [])
    return digest_of(run, transcript, steps, requests, cost_usd)


def digest_of(
    run: Trajectory,
    transcript: Transcript | None,
    steps: list[Step],
    requests: list[Message],
    cost_usd: float | None = None,
) -> Digest:
    """`digest` for a caller that has parsed the run already.

    `requests` are the user's messages that define its task.
    """
    metadata = transcript.data.metadata if transcript else None
    status = metadata.status if metadata else raw_metadata(run).get("status")
    score = run.reward if run.outcome_score is None else run.outcome_score
    marks, kept = marks_of(run, transcript, steps), _thinned(steps)
    said = [without_recalled(typed_text(message)) or "" for message in requests]
    request = " ".join(" ".join([run.task or "", *said]).lower().split())
    words = list(dict.fromkeys(_WORD.findall(request[:_READ_CHARS])))[:_MAX_WORDS]
    numbers = list(filter(_DIGIT.search, words))
    began = parse_time(metadata.start_time) if metadata else None
    return Digest(
        id=run.id,
        agent_id=sys.intern(run.agent_id),
        group=metadata.group if metadata else None,
        task=run.task and jsontext.shorten(run.task, _TASK_CHARS),
        request=checksum(request) << 32 | checksum(request[::-1]) if request else None,
        words=array("I", map(checksum, words)),
        numbers=array("I", map(checksum, numbers)),
        ids=array("I", (checksum(word) for word in numbers if len(word) >= _ID_CHARS)),
        time=began or parse_time(run.created_at) or datetime.fromtimestamp(0, UTC),
        is_dated=began is not None,
        failed=run_failed(score, status),
        is_scored=score is not None,
        is_decided=score is not None or status in ("completed", "failed"),
        last_turn=len(transcript.turns) - 1 if transcript and transcript.turns else None,
        steps=kept[:_MAX_STEPS],
        has_all_steps=len(steps) <= _WHOLE_STEPS,
        is_comparable=bool(transcript and any(turn.messages or turn.uses for turn in transcript.turns))
        and len(kept) <= _MAX_STEPS,
        marks=marks,
        notes=recovered_errors(steps, marks),
        cost_usd=cost_usd,
        tokens=metadata.total_tokens if metadata else None,
    )


def _thinned(steps: list[Step]) -> list[Step]:
    if len(steps) <= _WHOLE_STEPS:
        return steps
    first = {step.operation: step for step in reversed(steps) if step.error is None}
    return [step for step in steps if step.effect in ("write", "unknown") or first.get(step.operation) is step]
