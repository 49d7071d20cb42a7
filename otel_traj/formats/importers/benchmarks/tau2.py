"""tau2-bench's results, in one file or one for each simulation: https://github.com/sierra-research/tau2-bench"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from otel_traj.document import Message, Text, Trajectory
from otel_traj.errors import InvalidInputError
from otel_traj.formats.files import spellings
from otel_traj.formats.files.json_values import Broken
from otel_traj.formats.files.sources import Fault, Record, Source, placed_values, record_at
from otel_traj.formats.importers import chat_logs
from otel_traj.formats.importers.benchmarks.rollouts import Json, Rollout
from otel_traj.formats.importers.building import turn_of
from otel_traj.providers import openai_chat
from otel_traj.providers.values import at, items, mapping, objects, text

# A results file may be too long to be a sample.
_OPENING = re.compile(r'\s*\{\s*"timestamp":[^{]{0,80}"info":\s*\{\s*"git_commit"')
_LIMITS = {"max_steps": "max_steps", "timeout": "timeout", "context_window_exceeded": "max_tokens"}


def detect(source: Source) -> bool:
    simulations = (each for sample in source.samples for each in objects(sample.get("simulations"))[:1] or [sample])
    return any(map(_is_simulation, simulations)) or bool(_OPENING.match(source.head_text))


def read(source: Source) -> Iterator[Record | Fault]:
    for place, value in placed_values(source):
        if isinstance(value, Broken) or _is_simulation(value):
            yield record_at(place, value, partial(_read_alone, _results_above(source)))
            continue
        if "messages" in value:
            yield record_at(place, value, chat_logs.read_log)
            continue
        if not (simulations := items(value.get("simulations"))):
            yield Fault(
                f"{place}: no `simulations` in it. Import the folder `simulations` if it has one.", is_foreign=True
            )
        for number, simulation in enumerate(simulations, 1):
            yield record_at(f"{place}, simulation {number}", mapping(simulation), partial(_read_simulation, value))


def _is_simulation(value: Json) -> bool:
    return {"task_id", "termination_reason", "reward_info"} <= value.keys()


def _results_above(source: Source) -> Json:
    if not (source.path and (path := source.path.absolute().parent.parent / "results.json").is_file()):
        return {}
    found = (mapping(value) for _, value in placed_values(Source.of_file(path)))
    return next(found, {}) if source.path.absolute().parent.name == "simulations" else {}


def _read_alone(results: Json, simulation: Json) -> Trajectory:
    run = _read_simulation(results, simulation)
    with suppress(InvalidInputError):
        return chat_logs.known_as(chat_logs.read_log(simulation), run)
    return run


def _read_simulation(results: Json, simulation: Json) -> Trajectory:
    if simulation.get("ticks") and not simulation.get("messages"):
        raise InvalidInputError("a voice simulation with `ticks` only. Save its get_messages() as `messages`.")
    rollout, info = Rollout(), results.get("info")
    # The agent's system prompt quotes the policy among instructions that the file does not hold.
    if policy := text(simulation.get("policy")) or text(at(info, "environment_info", "policy")):
        rollout.add(Message("system", [Text(policy)]))
    entries = [each for entry in items(simulation.get("messages")) for each in at(entry, "tool_messages") or [entry]]
    for number, entry in enumerate(entries, 1):
        _add(rollout, entry, text(at(info, "agent_info", "llm")), number)
    metadata, reason = rollout.metadata, text(simulation.get("termination_reason"))
    if reason and reason not in ("user_stop", "agent_stop"):
        rollout.fail(reason, text(at(simulation, "info", "error")), _LIMITS.get(reason))
    metadata.start_time = spellings.time(simulation.get("start_time"), "start_time")
    metadata.end_time = spellings.time(simulation.get("end_time"), "end_time")
    domain = text(at(info, "environment_info", "domain_name"))
    agent_id, task_id = f"tau2-{domain}" if domain else "tau2", spellings.label(simulation.get("task_id"), "task_id")
    metadata.group = task_id and f"{agent_id}-{task_id}"
    metadata.attributes = {key: simulation.get(key) for key in ("task_id", "trial", "seed", "termination_reason")}
    rollout.add_cost(simulation.get("agent_cost"))
    # An agent that works without a user is given a ticket.
    tickets = (text(task.get("ticket")) for task in objects(results.get("tasks")) if str(task.get("id")) == task_id)
    has_user = any(message.role == "user" for message in rollout.messages)
    run_id = spellings.label(simulation.get("id"), "id")
    return rollout.trajectory(
        run_id=run_id and f"tau2-{run_id}",
        agent_id=agent_id,
        task=None if has_user else next(tickets, None),
        reward=spellings.number(at(simulation, "reward_info", "reward"), "reward"),
    )


def _add(rollout: Rollout, entry: Any, model: str | None, number: int) -> None:
    # The simulated user has tools too, whose use the agent never sees.
    if at(entry, "requestor") == "user" or (at(entry, "role") == "user" and entry.get("tool_calls")):
        return
    for message in chat_logs.read_messages([entry], number):
        if message.role == "tool":
            failed = str(entry.get("error")).lower() == "true"
            rollout.add(replace(message, tool_call_id=text(entry.get("id")), is_error=failed))
        elif message.role != "assistant" or message.context:
            rollout.add(message)
        elif number == 1 and not (message.tool_calls or entry.get("usage")):
            # The benchmark opens with a fixed greeting in the agent's name.
            rollout.add(replace(message, context=True))
        else:
            # `raw_data` is the provider's whole response, or only its first choice.
            raw = mapping(entry.get("raw_data"))
            body = raw if "choices" in raw else {"choices": [raw]}
            usage = spellings.counts(raw.get("usage") or entry.get("usage"))
            turn = turn_of(openai_chat.read_reply(body | {"usage": usage}), model)
            turn.fidelity = "reconstructed"
            rollout.add_reply(message, turn)
