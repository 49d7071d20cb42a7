"""SWE-agent's `.traj` files: https://github.com/SWE-agent/SWE-agent"""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.document import Message, ToolRun, Trajectory, Turn
from otel_traj.errors import InvalidInputError
from otel_traj.formats.files import spellings
from otel_traj.formats.files.sources import Fault, Record, Source
from otel_traj.formats.importers.benchmarks.rollouts import Json, Rollout, records
from otel_traj.formats.importers.chat_logs import read_messages
from otel_traj.providers.values import at, items, objects, text

# What the agent writes in the model's name when it gives up.
_EXIT_NOTICE = re.compile(r"Exit(ing)? due to ")
_LIMITS = {"exit_context": "max_tokens", "exit_cost": "max_cost", "exit_total_execution_time": "timeout"}


def detect(source: Source) -> bool:
    attempts = (each for sample in source.samples for each in objects(sample.get("attempts")) or [sample])
    return any("history" in each and "trajectory" in each and "messages" not in each for each in attempts)


def read(source: Source) -> Iterator[Record | Fault]:
    return records(source, _read_attempt, within="attempts")


def _read_attempt(attempt: Json) -> Trajectory:
    if not isinstance(history := attempt.get("history"), list):
        raise InvalidInputError("not a run of SWE-agent, which has a list `history`.")
    info, config = attempt.get("info"), jsontext.parsed(attempt.get("replay_config"))
    model, steps = text(at(config, "agent", "model", "name")), objects(attempt.get("trajectory"))
    queries = {len(step["query"]): step["query"] for step in steps if items(step.get("query"))}
    rollout, notice, remaining = Rollout(), None, iter(steps)
    for index, entry in enumerate(history):
        for message in _messages(entry, index + 1):
            if message.role != "assistant" or message.context:
                rollout.add(message)
            elif not message.tool_calls and index >= len(history) - 2 and _EXIT_NOTICE.match(message.text):
                notice = message.text
            else:
                # History processors shorten old observations, so only a step's own `query` shows what was sent.
                is_exact = _said(queries.get(index, [])) == _said(history[:index])
                rollout.add_reply(message, Turn(model=model, fidelity="exact" if is_exact else "reconstructed"))
                _add_tool_run(rollout, message, entry, remaining)
        if notice:
            break
    metadata, status = rollout.metadata, spellings.label(at(info, "exit_status"), "exit_status")
    if status is None:
        metadata.status = "incomplete"
    elif status not in ("submitted", "exit_command"):
        # "submitted (exit_cost)" means that the agent handed in whatever there was.
        reason = status.removeprefix("submitted (").removesuffix(")")
        rollout.fail(reason, notice, _LIMITS.get(reason))
    sent, received = (spellings.count(at(info, "model_stats", key), key) for key in ("tokens_sent", "tokens_received"))
    # A replay counts no tokens.
    metadata.input_tokens, metadata.output_tokens = (sent, received) if sent else (None, None)
    rollout.add_cost(at(info, "model_stats", "instance_cost"))
    metadata.group = spellings.label(at(config, "problem_statement", "id"), "the problem's id")
    metadata.attributes = {
        "exit_status": status,
        "submission": at(info, "submission"),
        "agent_version": at(info, "swe_agent_version"),
    }
    return rollout.trajectory(agent_id="swe-agent", task=text(at(config, "problem_statement", "text")))


def _messages(entry: Any, number: int) -> list[Message]:
    if isinstance(entry, dict) and (call_ids := items(entry.get("tool_call_ids"))):
        entry = entry | {"tool_call_id": call_ids[0]}
    is_demo = str(at(entry, "is_demo")).lower() == "true"
    return [replace(message, context=is_demo) for message in read_messages([entry], number)]


def _said(entries: list[Any]) -> list[tuple[Any, Any]]:
    """Marking an entry for the provider's cache turns its text into a list of one part."""
    contents = ((at(entry, "role"), at(entry, "content")) for entry in entries)
    return [(role, at(said[0], "text") or said if len(items(said)) == 1 else said) for role, said in contents]


def _add_tool_run(rollout: Rollout, reply: Message, entry: Json, steps: Iterator[Json]) -> None:
    """The steps include those that the agent asked the model to correct, which the history leaves out."""
    if not (action := (text(entry.get("action")) or "").strip()):
        return
    if not (step := next((step for step in steps if str(step.get("action")).strip() == action), None)):
        return
    seconds = spellings.number(step.get("execution_time"), "execution_time")
    duration_ns = round(seconds * 1e9) if seconds else None
    if not reply.tool_calls:
        rollout.add_command(action, text(step.get("observation")) or "", duration_ns)
    elif duration_ns:
        call = reply.tool_calls[0]
        tool_run = ToolRun(tool_call_id=call.id, name=call.function.name, duration_ns=duration_ns)
        rollout.turns[-1].tool_runs.append(tool_run)
