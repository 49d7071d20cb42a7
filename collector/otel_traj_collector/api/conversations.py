"""The routes under /v1/conversations."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from msgspec import Meta

from otel_traj.store.records.conversations import Conversation, ListedConversation
from otel_traj_collector.api.openapi import operation
from otel_traj_collector.backend import CallerOperations
from otel_traj_collector.http.inputs import MAX_LIMIT, ConversationId, Input, Label, Limit, Selection, from_query
from otel_traj_collector.http.replies import reply

router = APIRouter(prefix="/v1/conversations", tags=["conversations"])


class ConversationPage(Selection):
    """One page of the list of conversations."""

    limit: Limit = 50
    after: Annotated[Label, Meta(description="The last `last_run_id` of the page before.")] | None = None


class RunRange(Input):
    """Which of a conversation's runs to give."""

    limit: Limit = MAX_LIMIT
    offset: Annotated[int, Meta(ge=0, lt=2**31)] = 0


@router.get("", **operation({200: list[ListedConversation]}, query=ConversationPage, errors=(404, 503)))
def list_conversations(operations: CallerOperations, request: Request) -> Response:
    """The conversations with a run that matches every filter, the most recent first."""
    asked = from_query(request, ConversationPage)
    filters = asked.filters(operations.organization_id)
    return reply(operations.conversations(filters, limit=asked.limit, after=asked.after))


@router.get("/{id:path}", **operation({200: Conversation}, query=RunRange, errors=(404, 503)))
def get_conversation(operations: CallerOperations, conversation_id: ConversationId, request: Request) -> Response:
    """A conversation's totals, and its runs, oldest first, without the history that each repeats."""
    asked = from_query(request, RunRange)
    return reply(operations.conversation(conversation_id, limit=asked.limit, offset=asked.offset))
