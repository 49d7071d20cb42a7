"""Chat completions with tool calls, from a llama.cpp server that has to be spared every token.

The model reads and writes the game's plain commands, which are far shorter than its own tool-call format, and may
write only a valid one.
"""

import itertools
import json
import os
import re
import zlib
from collections.abc import Iterator
from typing import Any

import httpx
from game import TOOLS

Json = dict[str, Any]

_REPLY = "<|im_start|>assistant\n"


class LlamaCpp(httpx.BaseTransport):
    """For an `httpx.Client` that posts chat completions. Each argument of each tool must list its valid values."""

    def __init__(self, url: str, *, one_turn: bool = False) -> None:
        """`one_turn` lays the game out as one long reply. That is cheaper, but the model then ignores its memory."""
        self.url, self._one_turn = url, one_turn
        self._server = httpx.Client(base_url=url, timeout=600)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        body = json.loads(request.read())
        calls, steps = _valid_calls(body["tools"]), _steps(body["messages"])
        prompt = "".join(_turn(message["role"], message["content"]) for message in body["messages"][:2])
        if self._one_turn:
            prompt += _REPLY + "".join(f"> {command}\n{result}\n" for command, result in steps) + ">"
            replies = [f" {command}\n" for command in calls]
        else:
            prompt += "".join(_turn("assistant", command) + _turn("user", result) for command, result in steps) + _REPLY
            replies = list(calls)
        call = calls[self._choose(prompt, replies, body["temperature"], body["seed"]).strip()]
        tool_call = {"id": f"call_{len(body['messages'])}", "type": "function", "function": call}
        message = {"role": "assistant", "content": None, "tool_calls": [tool_call]}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
        return httpx.Response(200, json={"object": "chat.completion", "model": body["model"], "choices": [choice]})

    def tokens(self, text: str) -> list[int]:
        return self._post("/tokenize", content=text)["tokens"]

    def text(self, tokens: list[int]) -> str:
        return self._post("/detokenize", tokens=tokens)["content"]

    def _choose(self, prompt: str, replies: list[str], temperature: float, seed: int) -> str:
        """Samples a token only where the replies differ. Words that they share are read in one batch."""
        written = ""
        while len(replies) > 1:
            shared = os.path.commonprefix(replies)  # noqa: RUF071
            written = max(written, shared.rpartition(" ")[0], key=len)
            token = self._post(
                "/completion",
                prompt=prompt + written,
                grammar="root ::= " + " | ".join(json.dumps(reply[len(written) :]) for reply in replies),
                n_predict=1,
                samplers=["temperature"],
                temperature=temperature,
                seed=zlib.crc32(f"{seed}{written}".encode()),
            )["content"]
            if not token:
                # The model ended its turn, as after "desk" where "desk chair" is valid too.
                return written
            written += token
            replies = [reply for reply in replies if reply.startswith(written)]
        return replies[0]

    def _post(self, path: str, **body: Any) -> Json:
        return self._server.post(path, json=body).raise_for_status().json()


def command_of(call: Json) -> str:
    return TOOLS[call["name"]][0].format(**json.loads(call["arguments"]))


def _valid_calls(tools: list[Json]) -> dict[str, Json]:
    """By their commands."""
    calls = []
    for tool in (each["function"] for each in tools):
        arguments = tool["parameters"]["properties"]
        for values in itertools.product(*(argument["enum"] for argument in arguments.values())):
            calls.append({"name": tool["name"], "arguments": json.dumps(dict(zip(arguments, values, strict=True)))})
    return {command_of(call): call for call in calls}


def _steps(messages: list[Json]) -> Iterator[tuple[str, str]]:
    """Each command and its result. Of a second look at the room, only the sentences that are new are kept."""
    seen = messages[1]["content"]
    for asked, answered in zip(messages[2::2], messages[3::2], strict=True):
        call, result = asked["tool_calls"][0]["function"], answered["content"]
        if call["name"] == "look_around":
            new = [each for each in re.split(r"(?<=\.) ", result) if each not in seen]
            result = " ".join(new) or "You see nothing new."
        seen += result
        yield command_of(call), result


def _turn(role: str, content: str) -> str:
    return f"<|im_start|>{role}\n{content}<|im_end|>\n"
