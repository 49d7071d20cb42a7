"""A stored run reduced to what a later agent can learn from."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from otel_traj import jsontext
from otel_traj.document import Data, Trajectory, read_data
from otel_traj.document.failures import GOOD_SCORE, run_failed
from otel_traj.document.recalled import OWN_TOOLS, holds_recalled, without_recalled
from otel_traj.document.record import raw_metadata
from otel_traj.document.text_calls import final_answer
from otel_traj.document.transcript import ToolUse, Transcript
from otel_traj.errors import SetupError
from otel_traj.learning import StateTools, steps_of
from otel_traj.learning.contrast import Agreement
from otel_traj.learning.effects import Effect
from otel_traj.redaction import pseudonym
from otel_traj.search.summary import task_with_topic

_BAD_ENDINGS = {"failed": "It failed", "cancelled": "It was cancelled"}


@dataclass
class DigestStep:
    """A tool call and its result or, without `tool`, an intermediate reply and the user's answer to it."""

    tool: str | None
    text: str
    result: str | None = None
    # What went wrong, if the call failed. It may be empty.
    error: str | None = None
    # "write" stands for every call that is taken to change state. A reply has no effect.
    effect: Effect | None = None
    # The call's place among the transcript's `uses`.
    index: int | None = None


@dataclass(frozen=True)
class Cause:
    """Why a run went badly. `is_sure` if its step is where it left the successful runs of its task."""

    evidence: str
    step: DigestStep | None
    is_sure: bool
    # The step's arguments that successful runs give other values.
    arguments: tuple[str, ...] = ()


@dataclass
class Digest:
    """What recall may quote of a run."""

    record: Trajectory
    task: str
    steps: list[DigestStep] = field(default_factory=list)
    answer: str = ""
    # What free-form data holds, in place of steps and an answer.
    summary: str = ""
    error: str = ""
    bad_ending: str | None = None
    status: str = ""
    # The run's users as stored. Redaction may have replaced an id with its hash.
    user_ids: frozenset[str] = frozenset()
    cause: Cause | None = None

    @property
    def running(self) -> bool:
        return self.status == "running"

    @property
    def is_warning(self) -> bool:
        """Whether it must not be copied: it failed, it broke off, or it ended badly and no score vouches for it."""
        score = self.record.outcome_score
        if run_failed(score, self.status) or self.bad_ending in _BAD_ENDINGS.values():
            return True
        return score is None and self.bad_ending is not None

    @property
    def is_misjudged(self) -> bool:
        """Whether the judge took a failure for a success, or the reverse."""
        score, judged = self.record.outcome_score, self.record.judge_score
        return score is not None and judged is not None and (score < GOOD_SCORE) != (judged < GOOD_SCORE)

    @property
    def is_empty(self) -> bool:
        return not (self.task or self.steps or self.answer or self.summary or self.record.lessons)

    def is_visible_to(self, user_id: str | None) -> bool:
        """Whether this user may see the run. None sees every run, and "" is a caller who has no user.

        No single user sees a run that has several.
        """
        return user_id is None or self.user_ids <= {jsontext.plain_text(user_id), pseudonym(user_id)}

    def behaviour(self) -> tuple[object, ...]:
        """A key that is equal for runs that did the same. If they called tools, the wording of replies is ignored."""
        calls = [(step.tool, jsontext.canonical(step.text)) for step in self.steps if step.tool]
        said = [*(step.text for step in self.steps), self.answer, self.summary]
        return (folded(self.task), *(calls or map(folded, said)))


def folded(text: str) -> str:
    return " ".join(text.casefold().split())


def task_of(record: Trajectory) -> str:
    return task_with_topic(record.task, record.searchable_summary).strip()


def state_tools() -> StateTools:
    try:
        return StateTools.from_environment()
    except SetupError:
        return StateTools()  # Agents keep their recall, and the failures report says what is wrong with the setting.


def digest_of(record: Trajectory) -> Digest:
    digest = Digest(record, task_of(record))
    metadata = raw_metadata(record)
    status = str(metadata.get("status"))
    digest.status, digest.user_ids = status, _users(metadata)
    digest.bad_ending = "It never finished" if status == "incomplete" else _BAD_ENDINGS.get(status)
    data = read_data(record.data)
    if data and data.turns:
        _read_turns(digest, data)
    elif not holds_recalled(content := jsontext.as_text(record.data or {})):
        digest.summary = record.searchable_summary or (content if record.data else "")
    else:
        # The summary may hold pieces of a search result without its marks.
        digest.summary = without_recalled(content)
    return digest


def _users(metadata: dict[str, Any]) -> frozenset[str]:
    """The ids of the run's users, as text. In posted data an id may be of any type."""
    others = metadata.get("other_user_ids")
    named = [metadata.get("user_id"), *(others if isinstance(others, list) else [others])]
    return frozenset(jsontext.plain_text(jsontext.as_text(user)) for user in named if user not in (None, ""))


def _read_turns(digest: Digest, data: Data) -> None:
    transcript = Transcript(data)
    steps = _steps(transcript)
    if final := transcript.final_use:
        digest.answer = without_recalled(transcript.answer.text if transcript.answer else "").strip()
        steps = [step for step in steps if (step.tool, step.text) != (final.name, final.arguments)]
    elif steps and steps[-1].tool is None:
        text = steps.pop().text
        if pieces := transcript.resumed_pieces:
            text = without_recalled("".join(piece.text for piece in pieces)).strip()
            said = {without_recalled(piece.text).strip() for piece in pieces}
            steps = [step for step in steps if step.tool or step.text not in said]
        digest.answer = final_answer(text) if transcript.has_text_calls else text
    digest.steps = steps
    digest.error = transcript.failure.text if transcript.failure else ""
    if data.outcome.type == "partial_success":
        digest.bad_ending = digest.bad_ending or "It stopped at a limit"
    elif data.outcome.type == "failure":
        digest.bad_ending = digest.bad_ending or _BAD_ENDINGS["failed"]


def _steps(transcript: Transcript) -> list[DigestStep]:
    """The agent's own steps. After a call that started a sub-agent come the changes that the sub-agent made."""
    calls = _calls(transcript)
    turns = [turn for turn in transcript.turns if turn.turn.parent_tool_call_id is None] or transcript.turns
    own = {use for turn in turns for use in turn.uses}
    origins: dict[ToolUse, ToolUse] = {}
    delegated: dict[ToolUse, list[DigestStep]] = defaultdict(list)
    for use, step in calls.items():
        if use not in own and (parent := transcript.turns[use.turn_index].parent):
            origins[use] = origins.get(parent, parent)
            if step.effect == "write":
                delegated[origins[use]].append(step)
    steps: list[DigestStep] = []
    for item in (item for turn in turns for item in turn.messages if not item.message.context):
        role, text = item.message.role, without_recalled(item.message.text).strip()
        if role == "assistant" and item.uses:
            steps += [step for use in item.uses for step in (calls[use], *delegated[use])]
        elif role == "assistant" and text:
            steps.append(DigestStep(None, text))
        elif role == "user" and text and steps and steps[-1].tool is None:
            steps[-1].result = text
    return [step for step in steps if not _is_search(step)]


def _calls(transcript: Transcript) -> dict[ToolUse, DigestStep]:
    agreement, calls = Agreement([], state_tools()), {}
    for use, step in zip(transcript.uses, steps_of(transcript), strict=True):
        effect: Effect = step.effect if step.effect in ("thought", "handoff") else "read"
        effect = "write" if agreement.changes_state(step) else effect
        result = use.result.text if use.result else None
        calls[use] = DigestStep(use.name, use.arguments, result, use.error, effect, step.index)
    return calls


def is_own_tool(tool: str | None) -> bool:
    # MCP clients put the server's name before the tool's.
    return tool is not None and tool.endswith(OWN_TOOLS)


def _is_search(step: DigestStep) -> bool:
    # A developer may rename the tool.
    return is_own_tool(step.tool) or (step.tool is not None and holds_recalled(step.result or ""))
