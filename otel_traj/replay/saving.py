"""A run as a test: the file to replay, and a pytest module to fill in."""

import hashlib
import keyword
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

from otel_traj import jsontext
from otel_traj.document import Trajectory
from otel_traj.document.outcome import user_request
from otel_traj.document.record import standard_data
from otel_traj.errors import InvalidInputError
from otel_traj.learning.effects import StateTools, arguments_of
from otel_traj.replay.comparing import as_lines
from otel_traj.replay.effects import may_change_state, recorded_uses
from otel_traj.replay.ids_and_times import without_ids_and_times
from otel_traj.replay.recording import Recording
from otel_traj.replay.tools import RecordedTool

_NAME = re.compile(r"[A-Za-z0-9_]{1,100}")
_NAME_WORDS = 6
_LINE_CHARS = 100
# Feedback and the judge's words are no part of what a replay needs.
_KEPT_FIELDS = ("id", "agent_id", "task", "created_at", "updated_at", "data")

# Text from a run goes into this template only through repr(), so it cannot become code.
_MODULE = '''\
"""Replays a recorded run, with no model and no key. Only `@otel_traj.tool` functions are not run.

When the agent should do something else, change the assertions and record again: pytest --otel-traj-record
"""

import pytest

{constants}


@pytest.mark.otel_traj_replay({file!r})
def {name}(tool_effects):
    pytest.fail("Put your agent's call in the place of this line, such as my_agent(TASK).")

{assertions}
'''


def recording_file(records: Sequence[Trajectory]) -> bytes:
    """The runs as JSON Lines. Raises InvalidInputError, with the reason, unless they can be replayed."""
    records = Recording(records).records
    if running := next((run for run in records if standard_data(run).metadata.status == "running"), None):
        raise InvalidInputError(f"Cannot replay {running.id}: it is still running. Try again when it has ended.")
    return b"".join(jsontext.dumps({name: getattr(run, name) for name in _KEPT_FIELDS}) + b"\n" for run in records)


def files_for_test(recording: Recording, name: str | None = None) -> dict[str, bytes]:
    """The module and the recording, by file name. `name` is the test's, by default from the task."""
    records, content = recording.records, recording_file(recording.records)
    name = _default_name(records[0]) if name is None else name
    if not _NAME.fullmatch(name):
        raise InvalidInputError("A test's name is up to 100 ASCII letters, digits and underscores.")
    name = "test_" + name.removeprefix("test_")
    tasks = (run.task or user_request(standard_data(run).turns) or "" for run in records)
    constants = (f"TASK{f'_{number}' if number > 1 else ''} = {task!r}" for number, task in enumerate(tasks, 1))
    module = _MODULE.format(
        constants="\n".join(constants), file=f"{name}.jsonl", name=name, assertions="\n".join(_assertions(records))
    )
    return {f"{name}.py": module.encode(), f"{name}.jsonl": content}


def _default_name(run: Trajectory) -> str:
    plain = unicodedata.normalize("NFKD", (run.task or "")[:200]).encode("ascii", "ignore").decode().lower()
    words = re.findall(r"[a-z0-9]{1,12}", plain)[:_NAME_WORDS] or ["run"]
    return "_".join([*words, hashlib.sha256(run.id.encode(errors="replace")).hexdigest()[:6]])


def _assertions(records: Sequence[Trajectory]) -> Iterator[str]:
    state_tools = StateTools.from_environment()
    for tool in recorded_uses(records):
        # The test may run without the setting that names a tool as one that only reads.
        if any(may_change_state(tool.name, tool.arguments, each) for each in (state_tools, StateTools())):
            pieces = [repr(tool.name), *_keywords(_repeatable(tool))]
            line = f"    tool_effects.assert_called({', '.join(pieces)})"
            lines = "".join(f"        {piece},\n" for piece in pieces)
            yield line if len(line) <= _LINE_CHARS else f"    tool_effects.assert_called(\n{lines}    )"
    yield "    tool_effects.assert_no_other_changes()"


def _repeatable(tool: RecordedTool) -> dict[str, Any]:
    """The arguments to assert on.

    Those with an id or a time that the program added are left out, since they are new in each run.
    """
    reply = tool.after.turn.reply
    asked = [arguments_of(jsontext.parsed(call.function.arguments)) for call in (reply.tool_calls if reply else ())]
    return {
        name: value
        for name, value in arguments_of(tool.arguments).items()
        if any(value in each.values() for each in asked)
        or without_ids_and_times(text := as_lines({name: value})) == text
    }


def _keywords(arguments: dict[str, Any]) -> Iterator[str]:
    for name, value in arguments.items():
        is_plain = re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) and not keyword.iskeyword(name)
        yield f"{name}={value!r}" if is_plain else f"**{{{name!r}: {value!r}}}"
