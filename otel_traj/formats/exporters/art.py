"""Trajectory groups for OpenPipe's ART: the lines of `art`, and ART's own objects from those lines."""

import gzip
import os
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from otel_traj import jsontext
from otel_traj.document import Data, Trajectory, Turn
from otel_traj.errors import InvalidInputError, SetupError
from otel_traj.formats.exporters.chat_messages import Json, by_phase
from otel_traj.formats.exporters.training import Example


def write_run(trajectory: Trajectory, data: Data, examples: list[Example], reward: float) -> Json:
    """One ART trajectory however many examples, so that a run counts once in its group's mean reward."""
    first, *others = map(_history, examples)
    totals = {name: getattr(data.metadata, name) for name in ("step_count", "input_tokens", "output_tokens")}
    return first | {
        "additional_histories": others,
        "reward": reward,
        "metrics": {name: value for name, value in totals.items() if value is not None} | data.metadata.metrics,
        "metadata": {"trajectory_id": trajectory.id, "agent_id": trajectory.agent_id},
    }


def has_tokens(examples: list[Example]) -> bool:
    return all(_tokens(turn) for example in examples for turn in example.replies.values())


def art_groups(source: str | os.PathLike[str] | Iterable[Mapping[str, Any]]) -> list[Any]:
    """`art.TrajectoryGroup` objects from the `art` format: a file's path, or the lines of `client.export("art")`.

    Replies to train on become `Choice` objects, as ART requires. Needs the package `openpipe-art`.
    """
    try:
        art, choice = import_module("art"), import_module("openai.types.chat.chat_completion").Choice
        group_class, trajectory_class = art.TrajectoryGroup, art.Trajectory
    except (ImportError, AttributeError) as error:
        raise SetupError("This needs ART: run `pip install openpipe-art`, on Python 3.12 or later.") from error

    def with_choices(history: Json) -> Json:
        items = history["messages_and_choices"]
        return history | {"messages_and_choices": [choice(**item) if "message" in item else item for item in items]}

    def trajectory(run: Json) -> Any:
        others = [with_choices(history) for history in run["additional_histories"]]
        return trajectory_class(**with_choices(run) | {"additional_histories": others})

    lines = _read(Path(source)) if isinstance(source, str | os.PathLike) else source
    try:
        return [group_class(list(map(trajectory, g["trajectories"])), metadata=g["metadata"]) for g in lines]
    except (KeyError, TypeError, ValueError) as error:
        raise InvalidInputError("These are not ART groups. Make them with `otel-traj export --to art`.") from error


def _read(path: Path) -> Iterator[Json]:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        yield from (jsontext.loads(line) for line in file if line.strip())


def _history(example: Example) -> Json:
    """ART trains on choices only, so every other reply stays a plain message."""
    numbered = enumerate(example.messages)
    items = [_choice(message, example.replies[i]) if i in example.replies else message for i, message in numbered]
    return {"messages_and_choices": items, "tools": example.tools or None}


def _choice(message: Json, turn: Turn) -> Json:
    ending = "tool_calls" if "tool_calls" in message else "stop"
    return {"index": 0, "finish_reason": ending, "message": message, **_tokens(turn)}


def _tokens(turn: Turn) -> Json:
    """As vLLM sends them. ART refuses logprobs without their ids, so it gets all or nothing."""
    ids, logprobs = turn.completion_token_ids, turn.logprobs
    if not (turn.prompt_token_ids and ids and logprobs and len(ids) == len(logprobs) and None not in logprobs):
        return {}
    if sum(len(by_phase(m)) for m in turn.messages if m.role == "assistant" and not m.context) != 1:
        return {}
    # A server may leave ids out of a stream, as for a tool call that it parses. Its usage counts every choice.
    counted = (turn.prompt_token_ids, turn.input_tokens), (ids, None if turn.other_choices else turn.output_tokens)
    if any(tokens and len(given) != tokens for given, tokens in counted):
        return {}
    content: list[Json] = [
        {"token": f"token_id:{token}", "logprob": logprob, "bytes": None, "top_logprobs": []}
        for token, logprob in zip(ids, logprobs, strict=True)
    ]
    return {"logprobs": {"content": content}, "prompt_token_ids": turn.prompt_token_ids, "token_ids": ids}
