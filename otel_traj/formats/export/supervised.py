"""The lines of `chat` and of TRL's formats."""

from collections.abc import Iterable
from dataclasses import replace

from otel_traj import jsontext
from otel_traj.errors import InvalidInputError
from otel_traj.formats.export.chat_messages import Json, without_call_ids
from otel_traj.formats.export.examples import Example


def chat_line(example: Example) -> Json:
    numbered = enumerate(example.messages)
    messages = [message | {"weight": 0} if example.is_untrained_reply(i) else message for i, message in numbered]
    return {"messages": messages, "tools": example.tools} if example.tools else {"messages": messages}


def completion_lines(examples: Iterable[Example]) -> list[Json]:
    """TRL has no weight for a message, so whatever must not be trained on goes in the prompt."""
    return [
        {"prompt": prompt, "completion": completion, "tools": example.tools or None}
        for example in examples
        for prompt, completion in replace(example, messages=_for_templates(example.messages)).stretches()
    ]


def prompt_of(line: Json) -> object:
    """What two runs must share to be compared."""
    return line["tools"], without_call_ids(line["prompt"])


def preference_line(better: list[Json], worse: list[Json]) -> Json | None:
    """From two runs' completion lines, the first completions that differ. None unless they have the same prompt."""
    for chosen, rejected in zip(better, worse, strict=False):
        if prompt_of(chosen) != prompt_of(rejected):
            break
        if _replies(chosen) != _replies(rejected):
            sides = {"chosen": chosen["completion"], "rejected": rejected["completion"]}
            return {"prompt": chosen["prompt"], **sides, "tools": chosen["tools"]}
    return None


def _replies(line: Json) -> list[Json]:
    return without_call_ids(message for message in line["completion"] if message["role"] == "assistant")


def _for_templates(messages: list[Json]) -> list[Json]:
    """Chat templates take content as a string, arguments as an object, and a result with its tool's name."""
    names: dict[str, str] = {}
    changed = []
    for message in messages:
        message = message | {"content": _text(message["content"])}
        if message["role"] == "developer":
            message["role"] = "system"
        if calls := message.get("tool_calls"):
            names |= {call["id"]: call["function"]["name"] for call in calls}
            message["tool_calls"] = [call | {"function": _parsed(call["function"])} for call in calls]
        if message.get("tool_call_id") in names:
            message["name"] = names[message["tool_call_id"]]
        changed.append(message)
    return changed


def _text(content: str | list[Json] | None) -> str:
    if not isinstance(content, list):
        return content or ""
    if any(part["type"] != "text" for part in content):
        raise InvalidInputError("it has media, and the format holds text only")
    return "\n".join(part["text"] for part in content)


def _parsed(function: Json) -> Json:
    arguments = jsontext.parsed(function["arguments"].strip() or "{}")
    if not isinstance(arguments, dict):
        raise InvalidInputError("a tool call's arguments are not a JSON object")
    return function | {"arguments": arguments}
