"""A stored run reduced to what a later agent can learn from."""

from dataclasses import dataclass, field
from typing import Any

from otel_traj import jsontext
from otel_traj.document import Data, Trajectory, read_data
from otel_traj.document.failures import GOOD_SCORE, run_failed
from otel_traj.document.recalled import holds_recalled, without_recalled
from otel_traj.document.text_calls import final_answer
from otel_traj.document.transcript import Transcript, TranscriptTurn
from otel_traj.redaction import pseudonym
from otel_traj.search.summary import task_with_topic

_OWN_TOOLS = ("search_trajectories", "get_trajectory")
_BAD_ENDINGS = {"failed": "It failed", "cancelled": "It was cancelled"}


@dataclass
class DigestStep:
    """A tool call and its result or, without `tool`, an intermediate reply and the user's answer to it."""

    tool: str | None
    text: str
    result: str | None = None
    # What went wrong, if the call failed. It may be empty.
    error: str | None = None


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
        """None stands for all users, and "" for a caller who has no user. Nobody sees a run of several users."""
        return user_id is None or self.user_ids <= {jsontext.plain_text(user_id), pseudonym(user_id)}

    def behaviour(self) -> tuple[object, ...]:
        """Equal for runs that did the same. Where tools were called, the wording of replies is no difference."""
        calls = [(step.tool, jsontext.canonical(step.text)) for step in self.steps if step.tool]
        said = [*(step.text for step in self.steps), self.answer, self.summary]
        return (folded(self.task), *(calls or map(folded, said)))


def folded(text: str) -> str:
    return " ".join(text.casefold().split())


def task_of(record: Trajectory) -> str:
    return task_with_topic(record.task, record.searchable_summary).strip()


def digest_of(record: Trajectory) -> Digest:
    digest = Digest(record, task_of(record))
    given = record.data.get("metadata") if record.data else None
    metadata: dict[str, Any] = given if isinstance(given, dict) else {}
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
    """In posted data an id may be of any type."""
    others = metadata.get("other_user_ids")
    named = [metadata.get("user_id"), *(others if isinstance(others, list) else [others])]
    return frozenset(jsontext.plain_text(jsontext.as_text(user)) for user in named if user not in (None, ""))


def _read_turns(digest: Digest, data: Data) -> None:
    transcript = Transcript(data)
    steps = _steps([turn for turn in transcript.turns if turn.turn.parent_tool_call_id is None] or transcript.turns)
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


def _steps(turns: list[TranscriptTurn]) -> list[DigestStep]:
    steps: list[DigestStep] = []
    for item in (item for turn in turns for item in turn.messages if not item.message.context):
        role, text = item.message.role, without_recalled(item.message.text).strip()
        if role == "assistant" and item.uses:
            steps += [
                DigestStep(use.name, use.arguments, use.result.text if use.result else None, use.error)
                for use in item.uses
            ]
        elif role == "assistant" and text:
            steps.append(DigestStep(None, text))
        elif role == "user" and text and steps and steps[-1].tool is None:
            steps[-1].result = text
    return [step for step in steps if not _is_search(step)]


def _is_search(step: DigestStep) -> bool:
    # MCP clients put the server's name before the tool's, and a developer may rename it altogether.
    return step.tool is not None and (step.tool.endswith(_OWN_TOOLS) or holds_recalled(step.result or ""))
