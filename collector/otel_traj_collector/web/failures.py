"""Why runs fail: the modes with links to each deciding step, and the table of tasks."""

from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from msgspec import to_builtins

from otel_traj.learning import Blame
from otel_traj_collector import display
from otel_traj_collector.backend import CallerOperations
from otel_traj_collector.failures import MAX_EXPLAINED_AT_ONCE, FailureMode
from otel_traj_collector.http.inputs import DEFAULT_SAMPLE, FailureQuery, from_fields
from otel_traj_collector.web.rendering import page, redirect
from otel_traj_collector.web.selection import AskedView, run_path

router = APIRouter(include_in_schema=False)

# As many runs as can be read while a reader waits.
_SAMPLE = 1000


@router.get("/failures")
def failures(request: Request, view: AskedView, operations: CallerOperations) -> HTMLResponse:
    # A search ranks runs and selects none, so the links must not carry one.
    view, options = replace(view, q=""), _options(request)
    asked = from_fields({"sample": _SAMPLE, **options}, FailureQuery)
    return page(
        request,
        "failures.html",
        view=view,
        options=options,
        found=operations.failures(view.filters, asked),
        larger_sample=DEFAULT_SAMPLE if asked.sample < DEFAULT_SAMPLE else None,
        most_explained=MAX_EXPLAINED_AT_ONCE,
        states=display.TASK_STATES,
        strength=_strength,
        step_path=_step_path,
    )


@router.post("/failures/explain")
def explain(request: Request, view: AskedView, operations: CallerOperations) -> Response:
    options = _options(request)
    operations.explain_failures(view.filters, from_fields({"sample": _SAMPLE, **options}, FailureQuery))
    return redirect(view.link("/failures", **options) + "#unexplained")


def _options(request: Request) -> dict[str, Any]:
    return {name: value for name in ("sample", "state_tools") if (value := request.query_params.get(name, "").strip())}


def _strength(mode: FailureMode) -> str:
    return display.strength(to_builtins(mode.marked), to_builtins(mode.base), mode.significant)


def _step_path(run: Blame) -> str:
    return run_path(run.id) + ("" if run.turn is None else f"?step={run.turn + 1}#conversation")
