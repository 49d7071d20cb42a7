"""The user and the conversation that a request's own fields name."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from otel_traj import jsontext
from otel_traj.providers.values import mapping

# Keys of `metadata`, in lower case and without separators, the surest first.
_USERS = ("userid", "user", "enduserid", "traceuserid")
_CONVERSATIONS = ("conversationid", "threadid", "chatid", "sessionid", "conversation")
# How Claude Code wrote `metadata.user_id` before it wrote JSON there.
_JOINED = re.compile(r"user_(?P<device_id>[0-9a-f]+)_account_(?P<account_uuid>[\w-]*)_session_(?P<session_id>[\w-]+)")
# Redaction leaves the same text of different people's names. A whole id's pseudonym still tells them apart.
_REDACTED = re.compile(r"\[REDACTED:(?!id:)")


class Owner(NamedTuple):
    user_id: str | None = None
    conversation_id: str | None = None


def owner_of(fields: Mapping[str, Any]) -> Owner:
    """`fields` are a request's body or its settings."""
    given = mapping(fields.get("metadata") or fields.get("requestMetadata"))
    metadata = {str(key).lower().replace("_", "").replace("-", ""): value for key, value in given.items()}
    users = [fields.get("user"), *map(metadata.get, _USERS), fields.get("safety_identifier")]
    conversations = list(map(metadata.get, _CONVERSATIONS))
    if packed := _unpacked(metadata.get("userid")):
        users = [packed.get("user_id"), packed.get("account_uuid"), packed.get("device_id")]
        conversations.append(packed.get("session_id"))
    return Owner(_first_id(users), _first_id(conversations))


def _unpacked(user_id: Any) -> dict[str, Any]:
    if not isinstance(user_id, str):
        return {}
    if joined := _JOINED.fullmatch(user_id):
        return joined.groupdict()
    with suppress(ValueError):
        if user_id.startswith("{") and "session_id" in (packed := mapping(jsontext.loads(user_id))):
            return packed
    return {}


def _first_id(given: list[Any]) -> str | None:
    texts = (str(value) for value in given if type(value) in (str, int))
    return next((text for text in texts if text.strip() and not _REDACTED.search(text)), None)
