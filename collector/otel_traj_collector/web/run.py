"""The routes that read one run."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from otel_traj import jsontext
from otel_traj.errors import InvalidInputError, NotFoundError, UnavailableError
from otel_traj.processing import SearchResult
from otel_traj.store.filters import Filters
from otel_traj.store.run_page import Brief, Briefs
from otel_traj_collector.api.context import AppBackend, Backend, Organization
from otel_traj_collector.api.replies import reply
from otel_traj_collector.api.trajectories import Id
from otel_traj_collector.web import run_actions, runs
from otel_traj_collector.web.reading import Reading, whole_number
from otel_traj_collector.web.rendering import HEADERS, page, redirect
from otel_traj_collector.web.run_page import run_page
from otel_traj_collector.web.selection import AskedView, View, run_path

router = APIRouter(include_in_schema=False)
router.include_router(run_actions.router)

_SIMILAR_RUNS = 5


@router.get("/trajectories/{id}")
def show_run(request: Request, backend: AppBackend, view: AskedView, trajectory_id: Id) -> Response:
    run = Reading.load(backend, view.filters.organization_id, trajectory_id)
    if run.record.id != trajectory_id:
        return redirect(view.link(run.path))
    return run_page(request, backend, view, run)


@router.get("/trajectories/{id}/version")
def run_version(organization_id: Organization, backend: AppBackend, trajectory_id: Id) -> Response:
    """What the page of a running run asks, to learn whether it is out of date."""
    brief = Briefs(backend.database).get(organization_id, trajectory_id)
    return reply({"id": brief.id, "version": brief.version}, headers=HEADERS)


@router.get("/trajectories/{id}/text/{name}")
def whole_text(
    request: Request, organization_id: Organization, backend: AppBackend, trajectory_id: Id, name: str
) -> Response:
    """A text exactly as recorded: a `piece` of the entry with this number, or one outside the conversation."""
    run = Reading.load(backend, organization_id, trajectory_id)
    entry = next((entry for entry in run.entries if str(entry.number) == name), None)
    pieces = entry.pieces[whole_number(request, "piece") or 0 :] if entry else [run.side_piece(name)]
    if not (pieces and pieces[0]):
        raise NotFoundError("This run has no such text. Reload its page.")
    return PlainTextResponse(jsontext.valid_text(pieces[0].text), headers=HEADERS)


@router.get("/trajectories/{id}/similar")
def similar_runs(request: Request, organization_id: Organization, backend: AppBackend, trajectory_id: Id) -> Response:
    """Apart from the run's page, which must not wait for the embedding model."""
    record = backend.records.get(organization_id, trajectory_id)
    try:
        found = backend.processor.similar(record, Filters(organization_id), limit=_SIMILAR_RUNS, include_data=False)
    except InvalidInputError:
        found = SearchResult([], "words", "This run has no task or summary to compare yet.")
    except UnavailableError as error:
        found = SearchResult([], "words", str(error))
    return page(request, "run_similar.html", record=record, found=found)


@router.get("/trajectories/{id}/next")
def next_run(backend: AppBackend, view: AskedView, trajectory_id: Id) -> Response:
    return _step(backend, view, trajectory_id, "next")


@router.get("/trajectories/{id}/previous")
def previous_run(backend: AppBackend, view: AskedView, trajectory_id: Id) -> Response:
    return _step(backend, view, trajectory_id, "previous")


def _step(backend: Backend, view: View, trajectory_id: str, direction: str) -> Response:
    briefs, is_next = Briefs(backend.database), direction == "next"
    run = briefs.get(view.filters.organization_id, trajectory_id)
    if view.q:
        ids = _beside_in_search(backend, view, run, is_next=is_next)
    else:
        ids = [other.id for other in briefs.beside(run, view.filters, older=is_next)]
    return redirect(view.link(run_path(ids[0])) if ids else view.link(run_path(run.id), note=direction))


def _beside_in_search(backend: Backend, view: View, run: Brief, *, is_next: bool) -> list[str]:
    """From a run that is no longer among the results, either way leads to the best of them."""
    ids = [hit.trajectory.id for hit in runs.search(backend, view).results]
    if run.id not in ids:
        return ids
    return ids[ids.index(run.id) + 1 :] if is_next else ids[: ids.index(run.id)][::-1]
