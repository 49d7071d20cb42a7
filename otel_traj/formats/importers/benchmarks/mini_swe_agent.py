"""The `.traj.json` files of mini-swe-agent 2. Those of version 1 are plain chat logs."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from otel_traj.document import Message, Text, Trajectory
from otel_traj.errors import InvalidInputError
from otel_traj.formats.files import spellings
from otel_traj.formats.files.sources import Fault, Record, Source
from otel_traj.formats.importers import chat_logs
from otel_traj.formats.importers.benchmarks.rollouts import Json, Rollout, records
from otel_traj.formats.importers.building import turn_of
from otel_traj.providers import Reply, openai_chat, openai_responses
from otel_traj.providers.values import at, items, mapping, objects, text

_LIMITS = {"LimitsExceeded": "max_steps", "TimeExceeded": "timeout", "ContextWindowExceededError": "max_tokens"}
_TASK = re.compile(r"\{\{\s*task\s*\}\}")
_JINJA = re.compile(r"\{[{%#]")


def detect(source: Source) -> bool:
    return any(map(_is_version_2, source.samples))


def read(source: Source) -> Iterator[Record | Fault]:
    return records(source, lambda log: _read_run(log) if _is_version_2(log) else chat_logs.read_log(log))


def _is_version_2(log: Json) -> bool:
    return str(log.get("trajectory_format")).startswith("mini-swe-agent-1.") or _exit_of(log) is not None


def _exit_of(log: Json) -> Json | None:
    return next((entry for entry in objects(log.get("messages"))[-1:] if _is_exit(entry)), None)


def _is_exit(entry: Any) -> bool:
    return str(at(entry, "role")).strip().lower() == "exit"


def _read_run(log: Json) -> Trajectory:
    rollout, info = Rollout(), log.get("info")
    model = text(at(info, "config", "model", "model_name"))
    commands: list[Json] = []
    for number, entry in enumerate(items(log.get("messages")), 1):
        if _is_exit(entry):
            continue
        is_response = at(entry, "object") == "response"
        reply = _reply(entry if is_response else at(entry, "extra", "response"))
        time = spellings.time(at(entry, "extra", "timestamp"), "timestamp")
        for given in reply.choices if is_response else chat_logs.read_messages([entry], number):
            message = replace(given, timestamp=time)
            if message.role == "assistant" and not message.context:
                rollout.add_reply(message, turn_of(reply, model))
                commands = [] if message.tool_calls else objects(at(entry, "extra", "actions"))
                continue
            if reply.choices:
                # The agent could not parse this reply, and tells the model so without repeating it.
                rollout.add_reply(reply.choices[0], turn_of(reply, model), is_discarded=True)
            elif commands:
                rollout.add_command(str(commands.pop(0).get("command")), message.text)
            code = spellings.count(at(entry, "extra", "returncode"), "returncode")
            rollout.add(replace(message, is_error=bool(code)) if message.role == "tool" else message)
    task = _task(text(at(info, "config", "agent", "instance_template")) or "", rollout.messages)
    _end(rollout, ending := _exit_of(log), commands)
    rollout.add_cost(at(info, "model_stats", "instance_cost"))
    rollout.metadata.group = spellings.label(log.get("instance_id"), "instance_id")
    rollout.metadata.attributes["agent_version"] = at(info, "mini_version")
    reward = spellings.number(log.get("reward"), "reward")
    run = rollout.trajectory(agent_id="mini-swe-agent", task=task, reward=reward)
    if ending is None:
        with suppress(InvalidInputError):
            return chat_logs.known_as(chat_logs.read_log(log), run)
    return run


def _reply(given: Any) -> Reply:
    body = mapping(given) | {"usage": spellings.counts(at(given, "usage"))}
    return openai_responses.read_reply(body) if at(body, "object") == "response" else openai_chat.read_reply(body)


def _end(rollout: Rollout, ending: Json | None, commands: list[Json]) -> None:
    if ending is None:
        rollout.metadata.status = "incomplete"
        return
    status, submission = text(at(ending, "extra", "exit_status")), text(at(ending, "extra", "submission"))
    rollout.metadata.attributes = {"exit_status": status, "submission": submission}
    if status not in ("Submitted", None):
        rollout.fail(status or "", text(ending.get("content")), _LIMITS.get(status or ""))
    # The output of the command that submits is the submission.
    elif len(commands) == 1:
        rollout.add_command(str(commands[0].get("command")), submission or "")
    elif rollout.messages and len(calls := rollout.messages[-1].tool_calls) == 1:
        rollout.add(Message("tool", [Text(submission or "")], tool_call_id=calls[0].id))


def _task(template: str, messages: list[Message]) -> str | None:
    """What the template was filled with, between the fixed text on either side."""
    asked = next((message.text for message in messages if message.role == "user"), "")
    before, *rest = _TASK.split(template, maxsplit=1)
    if not rest or not asked.startswith(before):
        return None
    after = _JINJA.split(rest[0], maxsplit=1)[0].rstrip()
    return (asked[len(before) :].rpartition(after)[0] if after else asked[len(before) :]).strip() or None
