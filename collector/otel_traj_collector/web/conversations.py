"""The list of conversations, and the page on which one reads as a chat."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import APIRouter, Request, Response
from msgspec import Meta

from otel_traj.document import Media, Message, Trajectory
from otel_traj.document.conversations import earlier_messages
from otel_traj.document.transcript import ToolUse, Transcript
from otel_traj_collector.backend import CallerOperations
from otel_traj_collector.display import failure_text
from otel_traj_collector.http.inputs import ConversationId, Input, from_fields
from otel_traj_collector.web.rendering import page
from otel_traj_collector.web.selection import AskedView

router = APIRouter(prefix="/conversations", include_in_schema=False)

_CONVERSATIONS_A_PAGE = 50
_RUNS_A_PAGE = 40
# The run's own page has the rest.
_MAX_MESSAGES = 20
_MAX_CHARS = 4000


class _Position(Input):
    page: Annotated[int, Meta(ge=1, lt=2**24)] = 1


@dataclass(frozen=True)
class Said:
    role: str
    text: str
    is_cut: bool
    files: list[str]

    @classmethod
    def of(cls, message: Message) -> "Said":
        text, files = message.text, [part.modality for part in message.content if isinstance(part, Media)]
        return cls(message.role, text[:_MAX_CHARS], len(text) > _MAX_CHARS, files[:_MAX_MESSAGES])


@dataclass
class Exchange:
    """A run as its user saw it, with the tools behind its reply."""

    record: Trajectory
    earlier: list[Said] = field(default_factory=list)
    said: list[Said] = field(default_factory=list)
    left_out: int = 0
    uses: list[ToolUse] = field(default_factory=list)
    status: str | None = None
    outcome: str | None = None
    duration_ns: int | None = None
    error: str | None = None


@router.get("")
def conversations(operations: CallerOperations, view: AskedView, request: Request) -> Response:
    after = request.query_params.get("after") or None
    found = operations.conversations(view.filters, limit=_CONVERSATIONS_A_PAGE + 1, after=after)
    rows = found[:_CONVERSATIONS_A_PAGE]
    older = rows[-1].last_run_id if len(found) > len(rows) else None
    return page(request, "conversations.html", view=view, rows=rows, after=after, older=older)


@router.get("/{id:path}")
def conversation(
    operations: CallerOperations, conversation_id: ConversationId, view: AskedView, request: Request
) -> Response:
    number = from_fields({"page": request.query_params.get("page") or 1}, _Position).page
    offset, around = (number - 1) * _RUNS_A_PAGE, request.query_params.get("run")
    found = operations.conversation(conversation_id, limit=_RUNS_A_PAGE, offset=offset, around=around)
    return page(
        request,
        "conversation.html",
        view=view,
        chat=found,
        exchanges=[_exchange(run) for run in found.runs],
        number=found.offset // _RUNS_A_PAGE + 1,
        last=(found.run_count - 1) // _RUNS_A_PAGE + 1,
    )


def _exchange(record: Trajectory) -> Exchange:
    if not (run := Transcript.of(record.data)):
        return Exchange(record, said=[Said("user", record.task[:_MAX_CHARS], False, [])] if record.task else [])
    requests = set(map(id, run.requests))
    messages: list[Message] = []
    # Of the replies to one request, the last is the answer. The others are on the run's page.
    for message in (message for turn in run.main_turns for message in turn.messages):
        if id(message) in requests:
            messages.append(message)
        elif message.role == "assistant" and not message.context and _is_shown(message):
            if messages and messages[-1].role == "assistant":
                messages.pop()
            messages.append(message)
    if run.answer and not (messages and messages[-1].role == "user" and run.answer in messages):
        messages[-1 if messages and messages[-1].role == "assistant" else len(messages) :] = [run.answer]
    said = [Said.of(message) for message in messages[:_MAX_MESSAGES]]
    if record.task and not run.requests:
        said.insert(0, Said("user", record.task[:_MAX_CHARS], len(record.task) > _MAX_CHARS, []))
    earlier = [m for m in earlier_messages(run.data) if m.role in ("user", "assistant") and _is_shown(m)]
    return Exchange(
        record,
        earlier=[Said.of(message) for message in earlier[-_MAX_MESSAGES:]],
        said=said,
        left_out=len(messages[_MAX_MESSAGES:]),
        uses=run.uses,
        status=run.data.metadata.status,
        outcome=run.data.outcome.type,
        duration_ns=run.data.metadata.duration_ns,
        error=failure_text(run.failure) if run.failure else None,
    )


def _is_shown(message: Message) -> bool:
    return bool(message.text.strip()) or any(isinstance(part, Media) for part in message.content)
