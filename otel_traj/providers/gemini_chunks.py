"""Rebuilds a plain Gemini body from a stream's chunks, so that one reader serves both."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from otel_traj.providers.outlines import STREAM
from otel_traj.providers.values import count, items, joined, mapping, objects, text

# Of a part in a chunk: the index of the whole part, the length of its text, and whether it has the signature.
Piece = tuple[int, int, bool]

_TEXT_KEYS = frozenset({"text", "thought", "thought_signature"})
_PATH_STEP = re.compile(r"\[(\d{1,9})\]|\[['\"](.*?)['\"]\]|\.([^.\[]+)")
_MAX_PATH_STEPS = 64


def fields_of(value: Any) -> dict[str, Any]:
    """An object's fields that are not null, named in snake_case. Nested objects stay as they are."""
    return {_snake_case(key): item for key, item in mapping(value).items() if item is not None}


@functools.lru_cache(maxsize=1024)
def _snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z0-9])([A-Z])", r"_\1", key).lower()


@functools.lru_cache(maxsize=1024)
def camel_case(key: str) -> str:
    return re.sub(r"_([a-z])", lambda found: found[1].upper(), key)


def _as_sent(fields: dict[str, Any]) -> dict[str, Any]:
    return {camel_case(key): value for key, value in fields.items()}


def merge_chunks(chunks: Iterable[Any]) -> dict[str, Any]:
    body: dict[str, Any] = {}
    candidates: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    # For each candidate, its parts in each chunk.
    parts: defaultdict[int, list[list[dict[str, Any]]]] = defaultdict(list)
    chosen: defaultdict[int, list[Any]] = defaultdict(list)
    sources: defaultdict[int, dict[str, list[Any]]] = defaultdict(dict)
    for chunk in map(fields_of, chunks):
        body |= chunk
        for candidate in map(fields_of, objects(chunk.get("candidates"))):
            index = count(candidate.get("index")) or 0
            candidates[index] |= candidate
            parts[index].append(list(map(fields_of, objects(mapping(candidate.get("content")).get("parts")))))
            if result := candidate.get("logprobs_result"):
                chosen[index] += items(fields_of(result).get("chosen_candidates"))
            for key, cited in mapping(candidate.get("citation_metadata")).items():
                sources[index].setdefault(key, []).extend(items(cited))
    for index, candidate in candidates.items():
        groups = _groups([part for chunk in parts[index] for part in chunk])
        if groups:
            whole = [_as_sent(_whole(group)) for group in groups]
            candidate["content"] = {"role": "model", **mapping(candidate.get("content")), "parts": whole}
        if chosen[index]:
            candidate["logprobs_result"] = {"chosenCandidates": chosen[index]}
        if sources[index]:
            candidate["citation_metadata"] = sources[index]
        if len(candidates) == 1:
            body[STREAM] = _layout(parts[index], groups)
    return _as_sent(body | ({"candidates": list(map(_as_sent, candidates.values()))} if candidates else {}))


def _layout(chunks: list[list[dict[str, Any]]], groups: list[list[dict[str, Any]]]) -> list[list[Piece]]:
    """A call that came in pieces counts where it began."""
    pieces = {
        id(part): (index, len(text(part.get("text")) or ""), "thought_signature" in part or "function_call" in part)
        for index, group in enumerate(groups)
        for part in (group[:1] if "function_call" in group[0] else group)
    }
    return [[pieces[id(part)] for part in chunk if id(part) in pieces] for chunk in chunks]


def whole_parts(parts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A model's parts, with the pieces of each text, thought and function call joined."""
    return list(map(_whole, _groups(parts)))


def _groups(parts: list[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    groups: list[list[dict[str, Any]]] = []
    for part in parts:
        if groups and _continues(groups[-1], part):
            groups[-1].append(part)
        else:
            groups.append([part])
    return groups


def _continues(group: list[dict[str, Any]], part: dict[str, Any]) -> bool:
    last = group[-1]
    if "function_call" in part:
        return bool(fields_of(last.get("function_call")).get("will_continue"))
    if not (part.keys() <= _TEXT_KEYS and last.keys() <= _TEXT_KEYS):
        return False
    if "thought_signature" in part and any("thought_signature" in piece for piece in group):
        return False
    return bool(part.get("thought")) == bool(group[0].get("thought"))


def _whole(group: list[dict[str, Any]]) -> dict[str, Any]:
    part = {key: value for piece in reversed(group) for key, value in piece.items()}
    if "function_call" in part:
        part["function_call"] = _whole_call([fields_of(piece.get("function_call")) for piece in group])
    elif "text" in part:
        part["text"] = joined(text(piece.get("text")) or "" for piece in group)
    return part


def _whole_call(pieces: list[dict[str, Any]]) -> dict[str, Any]:
    """Vertex AI can stream arguments as values at JSON paths, and a string in several pieces."""
    call = {key: value for piece in reversed(pieces) for key, value in piece.items()}
    values: dict[str, Any] = {}
    for piece in pieces:
        for argument in map(fields_of, objects(piece.get("partial_args"))):
            path = text(argument.get("json_path")) or ""
            if isinstance(words := argument.get("string_value"), str):
                values[path] = (text(values.get(path)) or "") + words
            elif path not in values:
                values[path] = argument.get("number_value", argument.get("bool_value"))
    for path, value in values.items():
        steps = [int(index) if index else quoted or key for index, quoted, key in _PATH_STEP.findall(path)]
        call["args"] = _with_value(call.get("args"), steps[:_MAX_PATH_STEPS], value)
    return {key: value for key, value in call.items() if key not in ("partial_args", "will_continue")}


def _with_value(holder: Any, steps: list[Any], value: Any) -> Any:
    if not steps:
        return value
    step, *rest = steps
    if isinstance(step, str):
        return {**mapping(holder), step: _with_value(mapping(holder).get(step), rest, value)}
    known = items(holder)
    return [*known[:step], _with_value(known[step] if step < len(known) else None, rest, value), *known[step + 1 :]]
