"""Recorded runs, and what a format must keep of them."""

from functools import cache

from otel_traj import jsontext, pipeline
from otel_traj.document import prompts, read_data
from otel_traj.formats.files.sources import Fault, Record, Request
from otel_traj.formats.importers.registry import read_paths
from otel_traj.otlp import read_protobuf_traces
from support.needs import ROOT
from support.spans import otlp


def imported(*paths):
    """The trajectories in these files, and the faults without their folder."""
    items = list(read_paths(paths))
    found = [item.trajectory for item in items if isinstance(item, Record)]
    found += pipeline.convert(item.batch for item in items if isinstance(item, Request))
    return found, [item.message.removeprefix(f"{paths[0].parent}/") for item in items if isinstance(item, Fault)]


def reread(folder, value):
    (folder / "run.json").write_bytes(jsontext.dumps(value))
    [trajectory], faults = imported(folder / "run.json")
    assert faults == []
    return trajectory


def trajectory_of(tracing):
    [only] = pipeline.convert([read_protobuf_traces(otlp(tracing.spans))])
    return only


@cache
def recorded():
    """Every run in the recordings, by name."""
    folders = sorted(folder for folder in (ROOT / "tests/recordings/otlp").iterdir() if folder.is_dir())
    runs = {folder.name: imported(*sorted(folder.glob("*.pb")))[0] for folder in folders}
    return {f"{name} {number}": run for name, found in runs.items() for number, run in enumerate(found)}


def _said(message):
    return message.role, message.content, message.tool_calls, message.tool_call_id, bool(message.is_error)


def essence(trajectory):
    data = read_data(trajectory.data)
    return {
        "run": (trajectory.id, trajectory.agent_id, trajectory.task, trajectory.reward, data.metadata.status),
        "tokens": [(turn.input_tokens, turn.output_tokens, turn.cache_read_tokens) for turn in data.turns],
        "threads": [(turn.thread, turn.parent_tool_call_id, turn.model, turn.error) for turn in data.turns],
        "messages": [[(*_said(message), message.context) for message in turn.messages] for turn in data.turns],
        "prompts": [[_said(message) for message in prompt] for _, prompt in prompts(data)],
    }


def transcript(trajectory):
    """A line for each message, in a list for each turn."""
    return [
        [
            f"{m.role}{' (context)' * m.context}: {m.text}{''.join(f'[{c.id}]' for c in m.tool_calls)}"
            for m in t.messages
        ]
        for t in read_data(trajectory.data).turns
    ]
