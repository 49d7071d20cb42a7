"""Chat completions with tool calls, from a llama.cpp server that has to be spared every token.

The model reads a plain transcript of commands and results, and may write only a valid command. Its own tool-call
format would take five times the tokens.
"""

import itertools
import json
import os
import re
import zlib
from typing import Any

import httpx
from game import TOOLS

Json = dict[str, Any]


class LlamaCpp(httpx.BaseTransport):
    """For an `httpx.Client` that posts chat completions. Each argument of each tool must list its valid values."""

    def __init__(self, url: str) -> None:
        self._server = httpx.Client(base_url=url, timeout=600)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        body = json.loads(request.read())
        calls = _valid_calls(body["tools"])
        call = calls[self._choose(_prompt(body["messages"]), list(calls), body["temperature"], body["seed"])]
        tool_call = {"id": f"call_{len(body['messages'])}", "type": "function", "function": call}
        message = {"role": "assistant", "content": None, "tool_calls": [tool_call]}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
        return httpx.Response(200, json={"object": "chat.completion", "model": body["model"], "choices": [choice]})

    def tokens(self, text: str) -> list[int]:
        return self._post("/tokenize", content=text)["tokens"]

    def text(self, tokens: list[int]) -> str:
        return self._post("/detokenize", tokens=tokens)["content"]

    def _choose(self, prompt: str, commands: list[str], temperature: float, seed: int) -> str:
        """Samples a token only where the commands differ. Words that they share are read in one batch."""
        left, written = [f" {command}\n" for command in commands], ""
        while len(left) > 1:
            shared = os.path.commonprefix(left)  # noqa: RUF071
            written = max(written, shared.rpartition(" ")[0], key=len)
            grammar = "root ::= " + " | ".join(json.dumps(command[len(written) :]) for command in left)
            written += self._post(
                "/completion",
                prompt=prompt + written,
                grammar=grammar,
                n_predict=1,
                samplers=["temperature"],
                temperature=temperature,
                seed=zlib.crc32(f"{seed}{written}".encode()),
            )["content"]
            left = [command for command in left if command.startswith(written)]
        return left[0].strip()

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


def _prompt(messages: list[Json]) -> str:
    """In ChatML. Of a second look at the room, only the sentences that are new are shown."""
    system, room, *steps = messages
    prompt = "".join(f"<|im_start|>{each['role']}\n{each['content']}<|im_end|>\n" for each in (system, room))
    transcript = ""
    for asked, answered in zip(steps[::2], steps[1::2], strict=True):
        call, result = asked["tool_calls"][0]["function"], answered["content"]
        if call["name"] == "look_around":
            new = [each for each in re.split(r"(?<=\.) ", result) if each not in room["content"] + transcript]
            result = " ".join(new) or "You see nothing new."
        transcript += f"> {command_of(call)}\n{result}\n"
    return f"{prompt}<|im_start|>assistant\n{transcript}>"
