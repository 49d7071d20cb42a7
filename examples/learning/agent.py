"""The agent: a plain loop of tool calls. Its arms differ only in the text that follows its instructions."""

import json
import re
import zlib
from dataclasses import dataclass

import httpx
from game import TOOLS, Game, Task
from model import Json, LlamaCpp, command_of

import otel_traj

STEPS = 4
# The second sentence is the game's own statement of the task.
INSTRUCTIONS = (
    "You play a text game. "
    "Your task is to pick up objects, then place them in their usual locations in the environment. "
    "Commands: take OBJECT, open CONTAINER, close CONTAINER, put OBJECT in PLACE, look around, inventory. "
    f"You have {STEPS} commands, and the game ends when you put the object somewhere."
)


@dataclass(frozen=True)
class Agent:
    game: Game
    model: LlamaCpp
    temperature: float = 0

    def play(self, task: Task, memory: str = "") -> tuple[bool, list[str]]:
        """Whether it won, and its commands."""
        client, commands = httpx.Client(transport=self.model, base_url="http://127.0.0.1"), []
        messages: list[Json] = [
            {"role": "system", "content": f"{INSTRUCTIONS}\n\n{memory}".strip()},
            {"role": "user", "content": self.game.start(task.fold, task.seed)},
        ]
        for step in range(STEPS):
            request = {"model": "llama.cpp", "messages": messages, "tools": _tools(self.game.commands)}
            request |= {"temperature": self.temperature, "seed": zlib.crc32(f"{task.id} {step}".encode())}
            reply = client.post("/v1/chat/completions", json=request).json()["choices"][0]["message"]
            (call,) = reply["tool_calls"]
            commands.append(command_of(call["function"]))
            result = self._call(call["function"])
            messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": result}]
            # One placement only, or trying every place would win.
            if call["function"]["name"] == "put":
                break
        return self.game.is_won, commands

    def _call(self, call: Json) -> str:
        """As a tool, so that the run also holds the last result, which no model call carries."""

        @otel_traj.tool(name=call["name"])
        def tool(**_: str) -> str:
            return self.game.step(command_of(call))

        return tool(**json.loads(call["arguments"]))


def _tools(commands: list[str]) -> list[Json]:
    """Those that have a valid command, with the valid values of their arguments."""
    tools = []
    for name, (command, arguments) in TOOLS.items():
        pattern = command.format(**{argument: f"(?P<{argument}>.+)" for argument in arguments})
        if valid := [found for each in commands if (found := re.fullmatch(pattern, each))]:
            values = {each: {"type": "string", "enum": sorted({found[each] for found in valid})} for each in arguments}
            parameters = {"type": "object", "properties": values, "required": arguments}
            tools.append({"type": "function", "function": {"name": name, "parameters": parameters}})
    return tools
