"""Runs to export, made from real spans, and what an export makes of them."""

import json
from typing import NamedTuple

import msgspec

from otel_traj.document import Trajectory
from otel_traj.formats.exporters.exporting import Export, Report
from otel_traj.formats.exporters.registry import Options
from support.spans import Tracing, assistant, call, result, system, user

LOOKUP = {"name": "lookup", "parameters": {"type": "object", "properties": {"order": {"type": "integer"}}}}


def offering(*functions):
    return {"gen_ai.tool.definitions": json.dumps([{"type": "function", **function} for function in functions])}


def run_of(script, group=None, attributes=None, **fields):
    tracing = Tracing()
    with tracing.agent(**attributes or {}):
        script(tracing)
    document = tracing.document() | fields
    document["data"]["metadata"]["group"] = group
    return msgspec.convert(document, Trajectory)


def answered(answer="Shipped.", request="Where is order 7?", earlier=(), call_id="c1", arguments=None, **fields):
    """A tool call and an answer, after the `earlier` messages."""

    def script(tracing):
        history = [system("Be brief."), *earlier, user(request)]
        asks = assistant(None, call(call_id, **arguments or {"order": 7}))
        tracing.chat(history, asks, **offering(LOOKUP))
        tracing.chat([*history, asks, result(call_id, "shipped")], assistant(answer), **offering(LOOKUP))

    return run_of(script, **fields)


def with_tokens(run):
    for turn, prompt in zip(run.data["turns"], ([1, 2], [1, 2, 3, 1, 4]), strict=True):
        turn |= {"prompt_token_ids": prompt, "completion_token_ids": [3, 1], "logprobs": [-0.5, -0.25]}
        turn |= {"input_tokens": len(prompt), "output_tokens": 2}
    return run


class Exported(NamedTuple):
    lines: list
    validation: list
    report: Report


def exported(runs, to, **options):
    export, sides = Export(Options(to, **options)), {"train": bytearray(), "validation": bytearray()}
    for split, piece in export.pieces(runs):
        sides[split] += piece
    report = export.report
    assert report.runs == report.exported + sum(report.left_out.values())
    return Exported(*([json.loads(line) for line in text.splitlines()] for text in sides.values()), report)
