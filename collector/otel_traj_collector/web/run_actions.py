"""What a reader can do with a run. Changes go through the REST routes' own functions."""

import math
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any
from urllib.parse import unquote

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from otel_traj import jsontext
from otel_traj.formats.export.exporting import Export
from otel_traj.formats.export.options import Options
from otel_traj.formats.export.registry import TRAINING_FORMATS
from otel_traj_collector.api.bodies import Body
from otel_traj_collector.api.context import AppBackend, Backend, Organization
from otel_traj_collector.api.replies import Refusal, invalid
from otel_traj_collector.api.trajectories import Id, delete_trajectory, update_trajectory
from otel_traj_collector.web.forms import Form
from otel_traj_collector.web.reading import Reading
from otel_traj_collector.web.rendering import HEADERS, page, redirect
from otel_traj_collector.web.run_page import run_page
from otel_traj_collector.web.selection import AskedView, View, run_path

router = APIRouter(include_in_schema=False)

_COMMAND_LINE_HINT = re.compile(r" \(see --[\w-]+\)")


@router.post("/trajectories/{id}/reward")
def set_reward(request: Request, backend: AppBackend, view: AskedView, trajectory_id: Id, form: Form) -> Response:
    """An empty field clears it."""
    if (text := form.get("reward")) is None:
        raise invalid("reward", "it is required")
    try:
        reward = float(text) if text.strip() else None
    except ValueError:
        reward = math.nan
    if reward is not None and not math.isfinite(reward):
        return _refused(request, backend, view, trajectory_id, "The reward must be a number, such as 1 or 0.5.")
    return _change(request, backend, view, trajectory_id, "reward", reward)


@router.post("/trajectories/{id}/tags")
def change_tags(request: Request, backend: AppBackend, view: AskedView, trajectory_id: Id, form: Form) -> Response:
    """`add` is a list with commas. `remove` is percent-encoded once more, since a form alters line ends."""
    stored = backend.records.get(view.filters.organization_id, trajectory_id).tags
    kept = [tag for tag in stored if "remove" not in form or tag != unquote(form["remove"])]
    added = [tag.strip() for tag in form.get("add", "").split(",") if tag.strip()]
    return _change(request, backend, view, trajectory_id, "tags", kept + added)


@router.get("/trajectories/{id}/delete")
def confirm_deletion(request: Request, backend: AppBackend, view: AskedView, trajectory_id: Id) -> Response:
    run = Reading.load(backend, view.filters.organization_id, trajectory_id)
    return page(request, "run_delete.html", run=run, view=view)


@router.post("/trajectories/{id}/delete")
def delete_run(organization_id: Organization, backend: AppBackend, view: AskedView, trajectory_id: Id) -> Response:
    delete_trajectory(organization_id, backend, trajectory_id)
    return redirect(view.link())


@router.get("/trajectories/{id}/download")
def download_run(request: Request, backend: AppBackend, view: AskedView, trajectory_id: Id) -> Response:
    to, allow_inexact = request.query_params.get("to", "trajectory"), request.query_params.get("inexact") == "true"
    export = Export(Options(to, allow_inexact=allow_inexact, group_by_task=True))
    run = Reading.load(backend, view.filters.organization_id, trajectory_id)
    chunks: Iterator[bytes] = (piece for _, piece in export.pieces([run.record]) if piece)
    if first := next(chunks, None):
        suffix = "jsonl" if to in TRAINING_FORMATS else "json"
        name = f"{re.sub(r'[^A-Za-z0-9_-]', '_', run.record.id)[:100]}.{to}.{suffix}"
        headers = {**HEADERS, "Content-Disposition": f'attachment; filename="{name}"'}
        media_type = "application/x-ndjson" if to in TRAINING_FORMATS else "application/json"
        return StreamingResponse(chain([first], chunks), headers=headers, media_type=media_type)
    reason, remedy = next(iter(export.report.left_out), "it holds nothing to write"), None
    if to == "trl-dpo":
        reason = "a preference pair takes two runs. Export its group from the list of runs"
        remedy = ("Show its group", View("", {}, view.filters).link(group=run.brief.group)) if run.brief.group else None
    elif "--allow-inexact" in reason:
        reason = "its record is not exactly what the model saw"
        remedy = ("Download it anyway", view.action(f"{run.path}/download", to=to, inexact="true"))
    problem = f"This run cannot be downloaded as {to}: {_COMMAND_LINE_HINT.sub('', reason).rstrip('.')}."
    return run_page(request, backend, view, run, status=422, problem=problem, remedy=remedy)


def _change(request: Request, backend: Backend, view: View, trajectory_id: str, name: str, value: Any) -> Response:
    try:
        update_trajectory(view.filters.organization_id, backend, trajectory_id, Body(jsontext.dumps({name: value}), ""))
    except Refusal as refusal:
        return _refused(request, backend, view, trajectory_id, refusal.detail)
    return redirect(view.link(run_path(trajectory_id), note=name))


def _refused(request: Request, backend: Backend, view: View, trajectory_id: str, problem: str) -> Response:
    run = Reading.load(backend, view.filters.organization_id, trajectory_id)
    return run_page(request, backend, view, run, status=422, problem=f"Nothing was changed. {problem}")
