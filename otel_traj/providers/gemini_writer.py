"""Writes a reply as Gemini's generateContent."""

from collections.abc import Iterator
from typing import Any

import msgspec

from otel_traj.document import Failure, Media, Message, Reasoning, Text
from otel_traj.jsontext import parsed
from otel_traj.providers import gemini
from otel_traj.providers.exchange import Reply, Request, Usage
from otel_traj.providers.gemini_chunks import Piece, camel_case, fields_of
from otel_traj.providers.outlines import STREAM
from otel_traj.providers.values import known_sum, mapping, objects, text
from otel_traj.providers.writing import Object, Writer, known, made_up_id, pieces, with_reasons, without

_FINISH_REASONS = {
    **dict.fromkeys(("end_turn", "tool_calls", "stop_sequence"), "STOP"),
    **dict.fromkeys(("content_filter", "refusal"), "SAFETY"),
    "length": "MAX_TOKENS",
}
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
_SIGNATURE = "thoughtSignature"


def write_body(reply: Reply, request: Request) -> Object:
    candidates = [
        _candidate(choice) | known(finishReason=reason and _FINISH_REASONS.get(reason, reason.upper()), index=index)
        for index, (choice, reason) in enumerate(with_reasons(reply))
    ]
    return known(
        candidates=candidates,
        usageMetadata=_usage(reply.usage),
        modelVersion=reply.model or request.model,
        responseId=reply.id or made_up_id("", reply),
    )


def _candidate(message: Message) -> Object:
    parts: list[Object] = []
    notes: Object = {}
    # A signature without words belongs to the part after it.
    signed: Object = {}
    for part in message.content:
        if isinstance(part, Reasoning):
            parts += [{"text": "", **signed}] if signed else []
            signed = known(thoughtSignature=part.signature)
            written: Object | None = {"text": part.text, "thought": True} if part.text else None
        elif isinstance(part, Text):
            written = {"text": part.text}
        elif isinstance(part, Media):
            source = known(mimeType=part.mime_type, fileUri=part.uri, data=part.data)
            written = {"fileData" if part.uri else "inlineData": source}
        elif part.is_note:
            notes[camel_case(part.kind)], written = part.value, None
        else:
            fields = {camel_case(key): value for key, value in mapping(part.value).items()}
            written = {camel_case(part.kind.removeprefix("server_")): fields}
        if written:
            parts.append(written | signed)
            signed = {}
    for call in message.tool_calls:
        function = known(id=call.id, name=call.function.name, args=parsed(call.function.arguments or "{}"))
        parts.append({"functionCall": function, **signed})
        signed = {}
    return {"content": {"role": "model", "parts": parts + ([{"text": "", **signed}] if signed else [])}, **notes}


def _usage(usage: Usage) -> Object | None:
    if (total := known_sum(usage.input_tokens, usage.output_tokens)) is None:
        return None
    return known(
        promptTokenCount=usage.input_tokens,
        cachedContentTokenCount=usage.cache_read_tokens,
        candidatesTokenCount=usage.output_tokens and max(usage.output_tokens - (usage.reasoning_tokens or 0), 0),
        thoughtsTokenCount=usage.reasoning_tokens,
        totalTokenCount=total,
    )


def write_events(body: Object, _: Request, __: bool) -> Iterator[Object]:
    """The stream's chunks. It has no closing event: the finish reason shows that it is whole."""
    last = without(body, "candidates", "error", STREAM)
    chunks: list[Object] = []
    for candidate in objects(body.get("candidates")):
        content = mapping(candidate.get("content"))
        *earlier, final = _in_chunks(objects(content.get("parts")), body.get(STREAM)) or [[]]
        place = known(index=candidate.get("index"))
        chunks += [{"candidates": [{"content": content | {"parts": parts}, **place}]} for parts in earlier]
        ending = {"content": content | {"parts": final}} if final else {"content": without(content, "parts")}
        chunks.append({"candidates": [candidate | ending if content else candidate]})
    yield from (chunk | without(last, "usageMetadata") for chunk in chunks[:-1])
    if chunks or last:
        yield (chunks[-1] if chunks else {}) | last
    if body.get("error"):
        yield {"error": body["error"]}


def _in_chunks(parts: list[Object], layout: Any) -> list[list[Object]]:
    """Splits the parts into their recorded chunks, if known.

    Google's SDK runs tools and keeps history chunk by chunk.
    """
    try:
        recorded = msgspec.convert(layout, list[list[Piece]])
    except msgspec.ValidationError:
        recorded = []
    lengths = dict.fromkeys(range(len(parts)), 0)
    for index, length, _ in (piece for chunk in recorded for piece in chunk):
        lengths[index] = lengths.get(index, 0) + length
    is_known = {index for chunk in recorded for index, _, _ in chunk} == set(range(len(parts)))
    if not (is_known and list(lengths.values()) == [len(text(part.get("text")) or "") for part in parts]):
        recorded = _usual_layout(parts)
    taken = dict.fromkeys(range(len(parts)), 0)
    chunks: list[list[Object]] = []
    for chunk in recorded:
        chunks.append([])
        for index, length, is_signed in chunk:
            part = parts[index] if is_signed else without(parts[index], _SIGNATURE)
            words = text(part.get("text"))
            chunks[-1].append(part | {"text": words[taken[index] : taken[index] + length]} if words else part)
            taken[index] += length
    return chunks


def _usual_layout(parts: list[Object]) -> list[list[Piece]]:
    """A chunk for each piece of text, and one for the calls that are made together."""
    layout: list[list[Piece]] = []
    for index, part in enumerate(parts):
        if index and all("function_call" in fields_of(each) for each in parts[index - 1 : index + 1]):
            layout[-1].append((index, 0, True))
        else:
            lengths = list(map(len, pieces(part.get("text")))) or [0]
            layout += [[(index, length, at == len(lengths))] for at, length in enumerate(lengths, 1)]
    return layout


def write_error(failure: Failure, status: int | None) -> Object:
    code = status or next((code for code, name in _STATUSES.items() if name == failure.type), 500)
    name = failure.type or _STATUSES.get(code, "UNKNOWN")
    return {"error": {"code": code, "message": failure.message or "", "status": name}}


WRITER = Writer(gemini.read_reply, write_body, write_events, write_error)
