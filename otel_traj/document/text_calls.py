"""Tool calls that a model writes as plain text, and their results in the next request.

`read_calls` knows only a reply's shape, which an example in a chat can have too. A result from `read_results` is the
evidence that a program took the reply for a call. Both take linear time and change no message.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from otel_traj import jsontext
from otel_traj.document.messages import Function, Message, Text, ToolCall


def _label(words: str) -> str:
    """A pattern for "Action:", "Action 2:" or "**Action:**" and the like."""
    return rf"[ \t]{{0,8}}\*{{0,2}}(?:{words})(?: ?\d{{1,4}})?(?:\*\*:| ?:(?:\*\*)?)"


_NAME = r"[A-Za-z_][\w.-]{0,127}"
_ACTION = re.compile(f"^{_label('Action')}", re.MULTILINE)
_THOUGHT = re.compile(f"^{_label('Thought')}", re.MULTILINE)
_FINAL_ANSWER = re.compile(f"^{_label('Final Answer|Answer')}", re.MULTILINE)
_FINISH = re.compile(rf"^{_label('Action')} *(?i:finish)\b", re.MULTILINE)
# Where a model that no stop sequence ended goes on to make up the result.
_AFTER_ACTIONS = re.compile(rf"^(?:{_label('Observation')}|Observ(?:ation)?\Z|PAUSE\b)", re.MULTILINE)
_WITH_INPUT = re.compile(rf"([^\n]{{1,128}})\n\s*+{_label('Action[ _][Ii]nput')}(.*)", re.DOTALL)
_WITH_BRACKETS = re.compile(rf"`?({_NAME})(?:\[(.*)\]|\((.*)\))`?", re.DOTALL)
_WITH_COLON = re.compile(rf"({_NAME}): ([^\n]*)")
_NO_TOOLS = frozenset({"finish", "final answer", "final_answer", "finalanswer", "none", "n/a"})

_NAME_KEYS = ("action", "tool", "tool_name", "function_name", "name")
_ARGUMENT_KEYS = ("action_input", "tool_input", "function_parms", "arguments", "parameters", "args", "input")
_OTHER_KEYS = ("thought", "thoughts", "reasoning", "id", "type")
_CALL_KEYS = frozenset({*_NAME_KEYS, *_ARGUMENT_KEYS, *_OTHER_KEYS})
# Every call in JSON names its arguments so. Looking for these spares the parsing of other structured output.
_ARGUMENT_KEY = re.compile(f'"(?:{"|".join(_ARGUMENT_KEYS)})"')

_NAME_IN_BROKEN_JSON = re.compile(rf"""["']name["']: ?["']({_NAME})["']""")
_XML_NAME = re.compile(rf"<function=({_NAME})>|({_NAME})\s*+(?=<arg_key>)")
_XML_ARGUMENT = re.compile(r"<parameter=([^<>]{1,128})>|<arg_key>([^<>]{1,128})</arg_key>\s*+<arg_value>")
_XML_ARGUMENT_END = re.compile(r"</(?:parameter|arg_value|function)>")
_END_TOKEN = re.compile(r"(?:<\|\w{1,30}\|>)?")

_RESULT_LABEL = _label("Observation|OBSERVATION|Action_Response|(?i:tool (?:response|result|output))")
_RESULT = re.compile(rf"^(?:Call id: \S++\n(?:{_RESULT_LABEL})?|{_RESULT_LABEL}(?:\s*+-{{5,}}\n)?)", re.MULTILINE)
_RESULT_TAG = re.compile(r"<(tool_response|tool_result)>")
_BEFORE_RESULT = re.compile(r"\s*+(?:(?:PAUSE|</tool_call>|<\|im_end\|>|<\|im_start\|>(?:user|tool))\s*+)*+")
_ANY_RESULT = re.compile(f"{_RESULT.pattern}|{_RESULT_TAG.pattern}", re.MULTILINE)
_SEPARATOR = re.compile(r"PAUSE|</tool_call>|<\|im_end\|>|<\|im_start\|>(?:user|tool|assistant)")
# What a growing prompt has after its last result.
_AFTER_RESULTS = re.compile(rf"^{_label('Thought')}|<\|im_end\|>", re.MULTILINE)
_NEXT_THOUGHT = re.compile(rf"\n{_label('Thought')}\Z")
# The end of a reply, by which its copy in a later prompt is found.
_ANCHOR_CHARS = 200


def read_calls(reply: Message, *, acted_on: bool = False) -> list[ToolCall]:
    """The calls that a reply spells out, without ids. A final answer has none, nor has a reply with native calls.

    A model may make up a result and an answer after its call. That is a call only if the program `acted_on` it.
    """
    if reply.role != "assistant" or reply.tool_calls:
        return []
    text = reply.text.rpartition("</think>")[2].strip()
    if "<tool_call>" in text:
        found = _tagged_calls(text)
    elif "Action" in text and _ACTION.search(text):
        found = _actions(_unfenced(text), acted_on=acted_on)
    elif text.endswith("```") and '"action_input"' in text:
        # After prose only this key makes a call: a block with `name` and `parameters` may be a tool's definition.
        found = _json_calls(text[text.rfind("```", 0, -3) :])
    else:
        found = _json_calls(text)
    return [ToolCall(function=function) for function in found if function.name.lower() not in _NO_TOOLS]


def read_results(reply: Message, later: Sequence[Message]) -> list[tuple[int, Message]]:
    """The results of the reply's text calls, as tool messages, each with the position of the message that holds it.

    `later` is what the next request of the thread has new. It may begin with the reply's copy, and a prompt that grows
    as one text is new as a whole. Empty if the reply has no calls, or if no message answers them.
    """
    if not later or not (count := len(read_calls(reply, acted_on=True))):
        return []
    asked = _before(_AFTER_ACTIONS, reply.text)
    anchor, made_up = asked.strip()[-_ANCHOR_CHARS:], _FINAL_ANSWER.search(reply.text) and reply.text.strip()
    found: list[tuple[int, Message]] = []
    for position, message in enumerate(later):
        wanted, text = count - len(found), message.text
        # A result that the model made up is none.
        if message.role == "system" or (made_up and made_up in text):
            continue
        results = _results(text, wanted)
        if not results and message.role == "tool":
            results = [(None, text)]
        elif not results and anchor and (copy := text.rfind(anchor)) >= 0:
            results = _results(_before(_AFTER_RESULTS, text[copy + len(anchor) :]), wanted)
        found += [
            (position, Message("tool", [Text(result)], name=name or message.name, is_error=message.is_error))
            for name, result in results
        ]
        if len(found) >= count:
            break
    return found[:count]


def is_only_results(message: Message) -> bool:
    """Whether the message says nothing but what `read_results` reads from it."""
    if not all(isinstance(part, Text) for part in message.content):
        return False
    text = _without_lead(message.text)
    if tag := _RESULT_TAG.match(text):
        return all(block.rstrip().endswith(f"</{tag[1]}>") for block in text.split(tag[0])[1:])
    return message.role == "tool" or bool(_RESULT.match(text))


def tool_key(name: str) -> str:
    """Frameworks take "Ask coworker" in a reply for the tool `ask_coworker`."""
    return re.sub(r"[\W_]+", "", name.lower())


def is_final(text: str) -> bool:
    """Whether a step of ReAct gives the answer."""
    return bool(_FINAL_ANSWER.search(text) or _FINISH.search(text))


def final_answer(text: str) -> str:
    """What a ReAct step that is nothing but thoughts and an answer gives as the answer. Any other text stays whole."""
    found = _FINAL_ANSWER.search(text) if _THOUGHT.match(text.lstrip()) else None
    return (found and text[found.end() :].strip()) or text


def before_results(text: str) -> str:
    """A reply without the result that the model made up, or that an agent added to its copy."""
    return _before(_AFTER_ACTIONS, text)


def opens_with_result(text: str) -> bool:
    return _ANY_RESULT.match(_without_lead(text)) is not None


def last_results(text: str) -> list[int]:
    """Where the results of a scratchpad's last step start, the latest first."""
    starts = [found.start() for found in _ANY_RESULT.finditer(text)][::-1]
    for count, (later, earlier) in enumerate(pairwise(starts), 1):
        if _ACTION.search(text, earlier, later) or "<tool_call>" in text[earlier:later]:
            return starts[:count]
    return starts


def without_separators(text: str) -> str:
    """Without what a stop sequence cuts from a reply, or a chat template adds to it."""
    return _SEPARATOR.sub("", text)


def _without_lead(text: str) -> str:
    return text[lead.end() :] if (lead := _BEFORE_RESULT.match(text)) else text


def _before(pattern: re.Pattern[str], text: str) -> str:
    return text[: found.start()] if (found := pattern.search(text)) else text


def _unfenced(text: str) -> str:
    """The inside of a text that is one code block."""
    if text.startswith("```") and text.endswith("```") and text.count("```") == 2:
        return re.sub(r"\A\w{0,20}\n|\Ajson", "", text[3:-3]).strip()
    return text


def _actions(text: str, *, acted_on: bool) -> list[Function]:
    """ReAct. An action in a code block among prose is an example."""
    asked = _before(_AFTER_ACTIONS, text)
    if _FINAL_ANSWER.search(asked if acted_on else text):
        return []
    opening, *actions = _ACTION.split(asked)
    if opening.count("```") % 2:
        return []
    is_step = text.startswith("PAUSE", len(asked)) or bool(_THOUGHT.search(opening))
    found: list[Function] = []
    for action in actions:
        if not (functions := _action(_before(_THOUGHT, action).strip(), is_step=is_step)):
            return []
        found += functions
    return found


def _action(text: str, *, is_step: bool) -> list[Function]:
    if match := _WITH_INPUT.fullmatch(text):
        name = match[1].strip(" \t\r`*\"'[]")
        return [Function(name, _unfenced(match[2].strip()))] if name else []
    if match := _WITH_BRACKETS.fullmatch(text):
        return [Function(match[1], match[2] or match[3] or "")]
    # "Action: Legal: review the contract" is also a line in the minutes of a meeting.
    if is_step and (match := _WITH_COLON.fullmatch(text)):
        return [Function(match[1], match[2].strip())]
    return _json_calls(text)


def _json_calls(text: str) -> list[Function]:
    """A text that is nothing but a JSON call, or a list of them."""
    if text[:1] not in ("{", "[", "`") or not _ARGUMENT_KEY.search(text):
        return []
    value = jsontext.parsed(_unfenced(text))
    found = [_json_call(item) for item in (value if isinstance(value, list) else [value])]
    return [function for function in found if function] if all(found) else []


def _json_call(value: Any) -> Function | None:
    if not isinstance(value, dict) or not value.keys() <= _CALL_KEYS:
        return None
    name = next((value[key] for key in _NAME_KEYS if key in value), None)
    arguments = [value[key] for key in _ARGUMENT_KEYS if key in value]
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w .-]{0,127}", name) or len(arguments) != 1:
        return None
    return Function(name, jsontext.as_text(arguments[0]))


def _tagged_calls(text: str) -> list[Function]:
    """Hermes, Qwen and GLM. Blocks with prose on both sides, or in a code block, are talk about the format."""
    opening, *blocks = text.split("<tool_call>")
    closing = blocks[-1].partition("</tool_call>")[2].strip()
    if opening.count("`") % 2 or (opening and not _END_TOKEN.fullmatch(closing)):
        return []
    return [function for block in blocks if (function := _tagged_call(block.partition("</tool_call>")[0].strip()))]


def _tagged_call(body: str) -> Function | None:
    if match := _XML_NAME.match(body):
        return Function(match[1] or match[2], jsontext.as_text(dict(_xml_arguments(body))))
    value = jsontext.parsed(body)
    if isinstance(value, dict) and isinstance(name := value.get("name"), str) and name:
        return _json_call(value) or Function(name, jsontext.as_text(value.get("arguments", {})))
    # The model got its JSON wrong, and the result will say so.
    match = _NAME_IN_BROKEN_JSON.search(body) if body.startswith("{") else None
    return Function(match[1], body) if match else None


def _xml_arguments(body: str) -> Iterator[tuple[str, str]]:
    """Values stay text, since only the tool's schema knows their types."""
    for start, following in pairwise([*_XML_ARGUMENT.finditer(body), None]):
        if start:
            value = _before(_XML_ARGUMENT_END, body[start.end() : following.start() if following else None])
            yield start[1] or start[2], value.removeprefix("\n").removesuffix("\n")


def _results(text: str, most: int) -> list[tuple[str | None, str]]:
    """The results that `text` begins with, each with its tool's name if it gives one."""
    text = _without_lead(text)
    if tag := _RESULT_TAG.match(text):
        blocks = text.split(tag[0], most)[1:]
        return [_tagged_result(block.rsplit(f"</{tag[1]}>", 1)[0].strip()) for block in blocks]
    if not _RESULT.match(text):
        return []
    return [(None, _before(_NEXT_THOUGHT, result.rstrip()).strip()) for result in _RESULT.split(text, most)[1:]]


def _tagged_result(body: str) -> tuple[str | None, str]:
    value = jsontext.parsed(body)
    if isinstance(value, dict) and value.keys() == {"name", "content"} and isinstance(value["name"], str):
        return value["name"], jsontext.as_text(value["content"])
    return None, body
