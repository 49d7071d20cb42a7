"""TextWorld Commonsense, as textworld-express ships it: put one object away in one room. Its commands become tools."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

SETTINGS = "numLocations=1,numItemsToPutAway=1,includeDoors=0"
# Each tool's command, and the names of its arguments.
TOOLS = {
    "take": ("take {object}", ["object"]),
    "open": ("open {container}", ["container"]),
    "close": ("close {container}", ["container"]),
    "put": ("put {object} in {place}", ["object", "place"]),
    "look_around": ("look around", []),
    "inventory": ("inventory", []),
}

_PILOT_SEEDS = [*range(70), 136, 162]
_TRAINING_TASKS = 90
_FINAL_TASKS = 100


@dataclass(frozen=True)
class Task:
    fold: str
    seed: int
    room: str
    object: str

    @property
    def id(self) -> str:
        return f"{self.fold}-{self.seed}"

    @property
    def text(self) -> str:
        return f"Put away the {self.object} in the {self.room}."


class Game:
    def __init__(self) -> None:
        # Imported here, so that the rest works without it and Java.
        from textworld_express import TextWorldExpressEnv

        self._env = TextWorldExpressEnv()
        self._env.load("twc", SETTINGS)
        self._state: dict[str, Any] = {}

    def start(self, fold: str, seed: int) -> str:
        """The description of the room."""
        room, self._state = self._env.reset(seed=seed, gameFold=fold)
        return room.strip()

    def step(self, command: str) -> str:
        result, _, _, self._state = self._env.step(command)
        return result.strip()

    @property
    def commands(self) -> list[str]:
        """Those that are valid now."""
        return sorted(self._state["validActions"])

    @property
    def is_won(self) -> bool:
        return self._state["score"] >= 1


def draw_tasks(game: Game) -> dict[str, list[Task]]:
    """No pair of room and object occurs twice. No final task has an object of the game's `train` fold."""
    seen = set()

    def new(fold: str, seeds: Iterable[int]) -> list[Task]:
        tasks = []
        for seed in seeds:
            room = game.start(fold, seed).partition(".")[0].removeprefix("You are in the ")
            (thing,) = (command.removeprefix("take ") for command in game.commands if command.startswith("take "))
            if (room, thing) not in seen:
                seen.add((room, thing))
                tasks.append(Task(fold, seed, room, thing))
        return tasks

    return {
        "pilot": new("train", _PILOT_SEEDS),
        "training": new("train", range(1000))[:_TRAINING_TASKS],
        "final": (new("test", range(20_000, 21_000)) + new("dev", range(10_000, 10_100)))[:_FINAL_TASKS],
    }
