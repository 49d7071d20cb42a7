"""Rows of training sets as chat logs: a prompt with its completion, or with a chosen and a rejected one."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from otel_traj import jsontext
from otel_traj.errors import InvalidInputError
from otel_traj.formats.importers.building import content_id
from otel_traj.providers.values import mapping, objects

_Json = dict[str, Any]

_PROMPTS = ("prompt", "messages", "conversations", "conversation", "question", "instruction")
_SIDES = {"chosen": 1, "rejected": 0}
_LABELS = {"true": 1, "1": 1, "false": 0, "0": 0}
# As in Anthropic's hh-rlhf, where a conversation is one text.
_SPEAKER = re.compile(r"\n\n(Human|Assistant): ?")


def is_row(row: _Json) -> bool:
    return is_pair(row) or bool(_completion_keys(row) or _items_key(row))


def is_pair(row: _Json) -> bool:
    return all(isinstance(row.get(side), str | list | dict) for side in _SIDES)


def logs_in(row: _Json) -> Iterator[_Json]:
    if keys := not is_pair(row) and _completion_keys(row):
        prompt, completion = _messages(row[keys[0]], "user"), _messages(row[keys[1]], "assistant")
        # KTO's verdict. Any other label is only an attribute.
        reward = _LABELS.get(str(row.get("label")).strip().lower())
        others = {key: value for key, value in row.items() if key not in keys}
        if keys[0] == "input" and "instructions" in others:
            others["system"] = others.pop("instructions")
        yield {"reward": reward} | others | {"messages": _as_history(prompt) + completion}
    elif key := not is_pair(row) and _items_key(row):
        names = {key: "messages", "instructions": "system"}
        yield {names.get(name, name): value for name, value in row.items()}
    else:
        yield from _sides(row)


def _items_key(row: _Json) -> str | None:
    """Where the row holds a whole conversation as the Responses API's items."""
    lists = ((key, objects(row.get(key))) for key in ("input", "items"))
    return next((key for key, found in lists if found and _speaker(found[-1]) == "assistant"), None)


def _completion_keys(row: _Json) -> tuple[str, str] | None:
    if all(isinstance(row.get(key), str | list) for key in ("prompt", "completion")):
        return "prompt", "completion"
    # A request to the Responses API, with its reply.
    output = row.get("output")
    if isinstance(row.get("input"), str | list) and isinstance(output, list) and output:
        kinds = {str(mapping(item).get("type")) for item in output}
        return ("input", "output") if kinds & {"message", "function_call"} else None
    return None


def _sides(row: _Json) -> Iterator[_Json]:
    key = next((key for key in _PROMPTS if row.get(key)), "")
    given = row.get(key, [])
    if key == "instruction" and isinstance(given, str) and isinstance(row.get("input"), str) and row["input"]:
        given = f"{given}\n{row['input']}"
    prompt = _messages(given, "user")
    chosen, rejected = (_messages(row[side], "assistant") for side in _SIDES)
    if not prompt or any(_speaker(first) in ("system", "user", "human") for first in chosen[:1]):
        # Each side is a whole conversation, and the prompt is what they share.
        shared = takewhile(lambda both: both[0] == both[1], zip(chosen[:-1], rejected[:-1], strict=False))
        prompt = [message for message, _ in shared]
        chosen, rejected = chosen[len(prompt) :], rejected[len(prompt) :]
        if not prompt and len(chosen) < 2:
            raise InvalidInputError("`chosen` and `rejected` answer nothing. Put the question in `prompt`.")
    others = {name: value for name, value in row.items() if name != key and name not in _SIDES}
    group = row.get("group") or content_id([prompt, chosen, rejected]).replace("import", "pair")
    tags = row["tags"] if isinstance(row.get("tags"), list) else [row.get("tags")]
    for (side, reward), completion in zip(_SIDES.items(), (chosen, rejected), strict=True):
        messages = _as_history(prompt) + completion
        yield others | {"messages": messages, "reward": reward, "group": group, "tags": [*tags, side]}


def _messages(given: Any, role: str) -> list[Any]:
    # A table's export holds messages as JSON text. Any other JSON is what was said.
    parsed = jsontext.parsed(given)
    listed = parsed if isinstance(parsed, list) else [parsed]
    if not isinstance(given, str):
        return listed
    if listed and all(_speaker(item) and item.keys() & {"content", "value", "tool_calls"} for item in listed):
        return listed
    if given.startswith("\n\nHuman:"):
        pieces = _SPEAKER.split(given)[1:]
        said = [{"role": who, "content": text} for who, text in zip(pieces[::2], pieces[1::2], strict=True)]
        # A prompt ends in the cue for the reply.
        return said if said[-1]["content"] or role == "assistant" else said[:-1]
    return [{"role": role, "content": given}]


def _speaker(message: Any) -> str:
    return str(mapping(message).get("role") or mapping(message).get("from") or "").strip().lower()


def _as_history(prompt: list[Any]) -> list[Any]:
    """Replies in a prompt are shown to the model, and are not its own."""
    return [message | {"weight": 0} if isinstance(message, dict) else message for message in prompt]
