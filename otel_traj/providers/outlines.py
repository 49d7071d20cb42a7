"""A reply's outline: its body as JSON text, with a reference in place of each text that the turn's messages hold.

It keeps what a message has no place for and a program may act on: the order of blocks, their ids, and the usage
and finish reason in the provider's words. A reference such as `{"$text": 1}` names a kind of text and counts from 0.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from otel_traj import jsontext
from otel_traj.document import Media, Reasoning, Text
from otel_traj.providers.exchange import Reply

# The key of a body under which a reader notes how the stream was laid out. No writer sends it.
STREAM = "$stream"
# Stands for what a reply repeats of its request.
REQUESTED = {"$requested": 0}

_MOST_BYTES = 2**14
_MAX_DEPTH = 32
_CONTAINERS = (dict, list)
# A shorter text takes less room than a reference.
_SHORTEST = 12
# The turn stores token ids in fields of its own, so the outline leaves them out.
_TOKEN_IDS = frozenset({"prompt_token_ids", "token_ids", "prompt_logprobs"})
_LOGPROBS = frozenset({"logprobs", "logprobsResult"})
_TOKENS = re.compile(r'"token":|(?:tokens|_ids|logprobs)":\[(?!\])')
_CODE = re.compile(r"[\w./-]{0,64}")
_ARGUMENTS = frozenset({"input", "args", "action", "actions", "operation", "arguments"})


def outline_of(reply: Reply) -> str | None:
    """The reply's outline. None if the reply has no body, or if the outline would be too large."""
    if reply.body is None:
        return None
    body = _codes_only(reply.body, reply.error.message, 0) if reply.error and not reply.choices else reply.body
    references = {
        value: {kind: index}
        for kind, values in _texts(reply).items()
        for index, value in enumerate(values)
        if len(value) >= _SHORTEST
    }
    # Logprobs are kept if the reply is short and they fit, since a classifier reads their tokens.
    for left_out in (_TOKEN_IDS, _TOKEN_IDS | _LOGPROBS)[len(reply.logprobs or ()) > _MOST_BYTES // 64 :]:
        if len(outline := jsontext.dumps(_outlined(body, references, left_out, 0))) <= _MOST_BYTES:
            return outline.decode()
    return None


def body_of(outline: str, reply: Reply) -> Any:
    """The body that an outline stands for, with its texts filled in. None if the outline does not fit `reply`."""
    try:
        return _filled(jsontext.loads(outline), _texts(reply))
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


def holds_tokens(outline: object) -> bool:
    """Whether the outline holds tokens, which may spell out a text that redaction removed elsewhere."""
    return _TOKENS.search(str(outline)) is not None


def _texts(reply: Reply) -> dict[str, list[str]]:
    texts: dict[str, list[str]] = defaultdict(list)
    for message in reply.choices:
        for part in message.content:
            if isinstance(part, Text):
                texts["$text"].append(part.text)
            elif isinstance(part, Reasoning):
                texts["$reasoning"].append(part.text)
                texts["$signature"].append(part.signature or "")
            elif isinstance(part, Media):
                texts["$data"].append(part.data or "")
            else:
                texts["$other"] += _strings(part.value, 0)
        for call in message.tool_calls:
            texts["$arguments"].append(call.function.arguments)
            texts["$call_id"].append(call.id or "")
    texts["$id"].append(reply.id or "")
    texts["$model"].append(reply.model or "")
    texts["$error"].append((reply.error and reply.error.message) or "")
    return texts


def _strings(value: Any, depth: int) -> Iterator[str]:
    """The strings within a value, in an order that does not depend on how its keys were stored."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list) and depth < _MAX_DEPTH:
        for item in value if isinstance(value, list) else map(value.get, sorted(value)):
            yield from _strings(item, depth + 1)


def _codes_only(value: Any, message: str | None, depth: int) -> Any:
    """Keeps only an error's message and the codes that programs act on.

    Its other texts may quote the request or key.
    """
    if isinstance(value, str):
        return value if value == message or _CODE.fullmatch(value) else ""
    if not isinstance(value, dict | list) or depth > _MAX_DEPTH:
        return value
    if isinstance(value, list):
        return [_codes_only(item, message, depth + 1) for item in value]
    return {key: _codes_only(item, message, depth + 1) for key, item in value.items()}


def _outlined(value: Any, references: dict[str, dict[str, int]], left_out: frozenset[str], depth: int) -> Any:
    if isinstance(value, str):
        return references.get(value, value)
    if not isinstance(value, _CONTAINERS):
        return value
    if depth > _MAX_DEPTH:
        return None
    if isinstance(value, list):
        return [_outlined(item, references, left_out, depth + 1) for item in value]
    outlined: dict[str, Any] = {}
    for key, item in value.items():
        if not item or type(item) is int:
            outlined[key] = item
        elif type(item) is str:
            outlined[key] = references.get(item, item)
        elif key in _ARGUMENTS and (at := _arguments_at(item, references)) is not None:
            outlined[key] = {"$input": at}
        elif key not in left_out:
            outlined[key] = _outlined(item, references, left_out, depth + 1)
    return outlined


def _arguments_at(value: Any, references: dict[str, dict[str, int]]) -> int | None:
    return references.get(jsontext.as_text(value), {}).get("$arguments")


def _filled(value: Any, texts: dict[str, list[str]]) -> Any:
    if isinstance(value, list):
        return [_filled(item, texts) for item in value]
    if not isinstance(value, dict) or value == REQUESTED:
        return value
    if len(value) == 1:
        ((kind, index),) = value.items()
        if kind.startswith("$") and type(index) is int:
            return jsontext.parsed(texts["$arguments"][index]) if kind == "$input" else texts[kind][index]
    return {key: _filled(item, texts) for key, item in value.items()}
