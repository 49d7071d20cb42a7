"""What the scripted model replies. A script has one step for each model call of a run."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Step:
    """A reply, or an HTTP error. `error` alone fails every attempt; beside a reply, it fails only the first."""

    text: str | None = None
    calls: tuple[tuple[str, dict[str, Any]], ...] = ()
    cut_off: bool = False
    error: tuple[int, str] | None = None


Script = list[Step]

OUTAGE = Step(error=(500, "Scripted failure: the model server is down."))
CONTEXT_OVERFLOW = Step(error=(400, "Scripted failure: the prompt is longer than the context window."))


def say(text: str) -> Step:
    return Step(text)


def cut_off(text: str) -> Step:
    return Step(text, cut_off=True)


def call(tool: str, /, **arguments: Any) -> Step:
    return Step(calls=((tool, arguments),))


def at_once(*steps: Step) -> Step:
    return Step(calls=tuple(each for step in steps for each in step.calls))


def after_rate_limit(step: Step) -> Step:
    return Step(step.text, step.calls, error=(429, "Scripted failure: too many requests."))
