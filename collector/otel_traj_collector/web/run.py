"""The page of one run, and what a reader can do with the run."""

import base64
import io
import re
import time
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any
from urllib.parse import quote, unquote

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse, StreamingResponse

from otel_traj import jsontext
from otel_traj.document import format_time
from otel_traj.document.media import HEAD_LENGTH, raster_type
from otel_traj.errors import InvalidInputError, NotFoundError, SetupError, UnavailableError
from otel_traj.formats.exporters.exporting import Exclusion, Export
from otel_traj.formats.exporters.registry import TRAINING_FORMATS, Options
from otel_traj.replay.recording import Recording
from otel_traj.replay.saving import files_for_test
from otel_traj.search.ranking import MIN_SIMILARITY, SearchResult
from otel_traj.store.records.filters import Filters
from otel_traj.store.records.listing import Brief, Briefs, Listing
from otel_traj_collector.access.middleware import caller_of
from otel_traj_collector.backend import CallerOperations
from otel_traj_collector.http.inputs import Changes, Id, NewFeedback, from_fields, whole_number
from otel_traj_collector.http.replies import Refusal, reply
from otel_traj_collector.operations import Operations
from otel_traj_collector.web import runs
from otel_traj_collector.web.entries import window
from otel_traj_collector.web.rendering import HEADERS, Form, page, redirect
from otel_traj_collector.web.selection import PAGE_SIZE, AskedView, View, run_path, typed_number
from otel_traj_collector.web.shown_run import ShownRun
from otel_traj_collector.web.timeline import timeline
from otel_traj_collector.web.twins import stored_contrast

router = APIRouter(include_in_schema=False)

_SIMILAR_RUNS = 5
_SIBLINGS_EACH_SIDE = 8
_MAX_TRACES = 10
_MAX_FORKS = 10
# A link into a long run leaves this many entries above its target in view.
_LEAD_IN = 3
# None of these names a file that runs when it is opened, as a page, an SVG image or a program would.
_SUFFIXES = {
    **{f"audio/{name}": f".{name}" for name in ("wav", "mp3", "ogg", "flac", "aac", "opus", "webm")},
    **{f"video/{name}": f".{name}" for name in ("mp4", "webm")},
    **{f"application/{name}": f".{name}" for name in ("pdf", "json", "zip")},
    **{f"text/{name}": ".txt" for name in ("plain", "markdown", "csv", "html")},
    "audio/mpeg": ".mp3",
}
_NOTES = {
    "feedback": "The feedback is saved.",
    "reward": "The reward is saved.",
    "tags": "The tags are saved.",
    "reward,tags": "The reward and the tags are saved.",
    "unchanged": "There was nothing new to save.",
    "next": "This is the last run in the list.",
    "previous": "This is the first run in the list.",
}


@router.get("/trajectories/{id}")
def show_run(request: Request, operations: CallerOperations, view: AskedView, trajectory_id: Id) -> Response:
    run = ShownRun.load(operations, trajectory_id)
    if run.record.id != trajectory_id:
        return redirect(view.link(run.path))
    return _run_page(request, operations, view, run)


@router.get("/trajectories/{id}/version")
def run_version(operations: CallerOperations, trajectory_id: Id) -> Response:
    """What the page of a running run asks, to learn whether it is out of date."""
    brief = Briefs(operations.database).get(operations.organization_id, trajectory_id)
    return reply({"id": brief.id, "version": brief.version}, headers=HEADERS)


@router.get("/trajectories/{id}/text/{name}")
def whole_text(request: Request, operations: CallerOperations, trajectory_id: Id, name: str) -> Response:
    """A text exactly as recorded: a `piece` of the entry with this number, or one outside the conversation."""
    run = ShownRun.load(operations, trajectory_id)
    entry = next((entry for entry in run.entries if str(entry.number) == name), None)
    pieces = entry.pieces[whole_number(request, "piece") or 0 :] if entry else [run.side_piece(name)]
    if not (pieces and pieces[0]):
        raise NotFoundError("This run has no such text. Reload its page.")
    return PlainTextResponse(jsontext.valid_text(pieces[0].text), headers=HEADERS)


@router.get("/trajectories/{id}/media/{sha256}")
def run_file(operations: CallerOperations, trajectory_id: Id, sha256: str) -> Response:
    """The bytes decide what is shown. The type that the sender stated only names a download."""
    stated, content = operations.file(trajectory_id, sha256)
    headers = {
        **HEADERS,
        "Content-Security-Policy": f"{HEADERS['Content-Security-Policy']}; sandbox",
        "Cross-Origin-Resource-Policy": "same-origin",
    }
    if not (image_type := raster_type(base64.b64encode(content[:HEAD_LENGTH]).decode())):
        name = re.sub(r"[^0-9a-f]", "_", sha256[:16]) + _SUFFIXES.get(str(stated).partition(";")[0].lower(), ".bin")
        headers["Content-Disposition"] = f'attachment; filename="{name}"'
    return Response(content, headers=headers, media_type=image_type or "application/octet-stream")


@router.get("/trajectories/{id}/similar")
def similar_runs(request: Request, operations: CallerOperations, trajectory_id: Id) -> Response:
    """Apart from the run's page, which must not wait for the embedding model."""
    record, filters = operations.outline(trajectory_id), Filters(operations.organization_id)
    try:
        found = operations.similar(record, filters, limit=_SIMILAR_RUNS, include_data=False, explain=False)
    except InvalidInputError:
        found = SearchResult([], "words", "This run has no task or summary to compare yet.")
    except UnavailableError as error:
        found = SearchResult([], "words", str(error))
    if found.mode == "semantic":
        found.results = [hit for hit in found.results if hit.similarity >= MIN_SIMILARITY]
    return page(request, "run_similar.html", record=record, found=found)


@router.get("/trajectories/{id}/next")
def next_run(operations: CallerOperations, view: AskedView, trajectory_id: Id) -> Response:
    return _neighbour(operations, view, trajectory_id, "next")


@router.get("/trajectories/{id}/previous")
def previous_run(operations: CallerOperations, view: AskedView, trajectory_id: Id) -> Response:
    return _neighbour(operations, view, trajectory_id, "previous")


@router.post("/trajectories/{id}/labels")
def change_labels(
    request: Request, operations: CallerOperations, view: AskedView, trajectory_id: Id, form: Form
) -> Response:
    """Sets `reward`, or clears it if that is empty, and changes the tags.

    `add` is a list with commas. `remove` is percent-encoded once more, since a form alters line ends.
    """
    changes: dict[str, Any] = {}
    try:
        # A field that was left alone must not undo a reward that came after the page was shown.
        if "reward" in form and (text := form["reward"].strip()) != form.get("shown_reward"):
            changes["reward"] = typed_number(text)
            if text and changes["reward"] is None:
                raise Refusal(422, "The reward must be a number without thousands separators, such as 1 or 0.5.")
        added = [tag.strip() for tag in form.get("add", "").split(",") if tag.strip()]
        if added or "remove" in form:
            stored = operations.outline(trajectory_id).tags
            changes["tags"] = [tag for tag in stored if "remove" not in form or tag != unquote(form["remove"])] + added
        if changes:
            operations.update(trajectory_id, from_fields(changes, Changes))
    except Refusal as refusal:
        return _refused(request, operations, view, trajectory_id, refusal.detail, form)
    return redirect(view.link(run_path(trajectory_id), note=",".join(changes) or "unchanged"))


@router.post("/trajectories/{id}/feedback")
def add_feedback(
    request: Request, operations: CallerOperations, view: AskedView, trajectory_id: Id, form: Form
) -> Response:
    name, text, comment = (form.get(field, "").strip() for field in ("name", "value", "comment"))
    try:
        if (value := typed_number(text)) is None and text:
            raise Refusal(422, "The value must be a number without thousands separators, such as 1 or 0.5.")
        given = {"name": name, "value": value, "comment": comment.replace("\r\n", "\n")}
        operations.feedback(from_fields(given | {"trajectory_id": operations.outline(trajectory_id).id}, NewFeedback))
    except Refusal as refusal:
        return _refused(request, operations, view, trajectory_id, refusal.detail, form)
    return redirect(view.link(run_path(trajectory_id), note="feedback"))


@router.get("/trajectories/{id}/delete")
def confirm_deletion(request: Request, operations: CallerOperations, view: AskedView, trajectory_id: Id) -> Response:
    caller_of(request).require(["write"])
    run = ShownRun.load(operations, trajectory_id)
    return page(request, "run_delete.html", run=run, view=view)


@router.post("/trajectories/{id}/delete")
def delete_run(operations: CallerOperations, view: AskedView, trajectory_id: Id) -> Response:
    """A run that is gone already, as after a double click, is what the reader asked for."""
    with suppress(NotFoundError):
        operations.delete(trajectory_id)
    return redirect(view.back)


@router.get("/trajectories/{id}/download")
def download_run(request: Request, operations: CallerOperations, view: AskedView, trajectory_id: Id) -> Response:
    to, allow_inexact = request.query_params.get("to", "trajectory"), request.query_params.get("inexact") == "true"
    export = Export(Options(to, allow_inexact=allow_inexact, group_by_task=True))
    run = ShownRun.load(operations, trajectory_id)
    chunks: Iterator[bytes] = (piece for _, piece in export.pieces([operations.get(run.record.id)]) if piece)
    if first := next(chunks, None):
        suffix = "jsonl" if to in TRAINING_FORMATS else "json"
        name = f"{re.sub(r'[^A-Za-z0-9_-]', '_', run.record.id)[:100]}.{to}.{suffix}"
        headers = {**HEADERS, "Content-Disposition": f'attachment; filename="{name}"'}
        media_type = "application/x-ndjson" if to in TRAINING_FORMATS else "application/json"
        return StreamingResponse(chain([first], chunks), headers=headers, media_type=media_type)
    (reason, option), remedy = next(iter(export.exclusions), Exclusion("it holds nothing to write")), None
    if to == "trl-dpo":
        reason = "a preference pair takes two runs. Export its group from the list of runs"
        remedy = ("Show its group", View("", {}, view.filters).link(group=run.brief.group)) if run.brief.group else None
    elif option == "allow_inexact":
        reason = "its record is not exactly what the model saw"
        remedy = ("Download it anyway", view.action(f"{run.path}/download", to=to, inexact="true"))
    problem = f"This run cannot be downloaded as {to}: {reason.rstrip('.')}."
    return _run_page(request, operations, view, run, status=422, problem=problem, remedy=remedy)


@router.get("/trajectories/{id}/test")
def download_test(request: Request, operations: CallerOperations, view: AskedView, trajectory_id: Id) -> Response:
    run = ShownRun.load(operations, trajectory_id)
    try:
        files = files_for_test(Recording.load(operations.get(run.record.id)))
    except (InvalidInputError, SetupError) as error:
        problem = f"This run cannot be saved as a test. {error}"
        return _run_page(request, operations, view, run, status=422, problem=problem)
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name, time.localtime()[:6]), text, zipfile.ZIP_DEFLATED)
    headers = {**HEADERS, "Content-Disposition": f'attachment; filename="{name.partition(".")[0]}.zip"'}
    return Response(content.getvalue(), headers=headers, media_type="application/zip")


def _neighbour(operations: Operations, view: View, trajectory_id: str, direction: str) -> Response:
    run = Briefs(operations.database).get(view.filters.organization_id, trajectory_id)
    step = _step_in_search if view.q else _step_in_list
    if not (found := step(operations, view, run, is_next=direction == "next")):
        return redirect(view.link(run_path(run.id), note=direction))
    return redirect(replace(view, position=found[1]).link(run_path(found[0])))


def _step_in_list(
    operations: Operations, view: View, run: Brief, *, is_next: bool
) -> tuple[str, dict[str, str]] | None:
    """The neighbour's id, and the position of a page that lists it."""
    briefs = Briefs(operations.database)
    if not (beside := briefs.beside(run, view.filters, older=is_next)):
        return None
    [other] = beside
    if any(row.id == other.id for row in runs.newest(Listing(operations.database), view).rows):
        return other.id, view.position
    above = [run] if is_next else briefs.beside(other, view.filters, older=False, limit=PAGE_SIZE)[PAGE_SIZE - 1 :]
    return other.id, {"after": above[0].id, "after_time": format_time(above[0].created_at)} if above else {}


def _step_in_search(
    operations: Operations, view: View, run: Brief, *, is_next: bool
) -> tuple[str, dict[str, str]] | None:
    """A reward or a tag can take the run out of the matches. The next one then has its rank."""
    ids = [match.id for match in runs.search(operations, view).results]
    if run.id in ids:
        rank = ids.index(run.id) + (1 if is_next else -1)
    else:
        rank = view.rank if is_next else min(view.rank, len(ids)) - 1
    return (ids[rank], {"rank": str(rank)}) if 0 <= rank < len(ids) else None


def _run_page(
    request: Request,
    operations: Operations,
    view: View,
    run: ShownRun,
    *,
    status: int = 200,
    problem: str | None = None,
    remedy: tuple[str, str] | None = None,
    entered: dict[str, str] | None = None,
) -> HTMLResponse:
    """`problem` says why what was asked for was not done, and `remedy` is a link's text and address.

    `entered` is the form that was refused, which is shown again.
    """
    start = _start(request, run)
    shown = window(run.entries[start:])
    return page(
        request,
        "run.html",
        status=status,
        run=run,
        view=view,
        shown=shown,
        start=start,
        end=start + len(shown),
        earlier=start - len(window(run.entries[:start][::-1])),
        timeline=timeline(run.transcript, run.entries) if run.transcript else None,
        contrast=stored_contrast(operations, run),
        siblings=_siblings(operations, run),
        origin=_origin(operations, run),
        forks=Briefs(operations.database).forks(operations.organization_id, run.brief, limit=_MAX_FORKS),
        traces=_traces(run, operations.settings.trace_url),
        note=_NOTES.get(request.query_params.get("note", "")),
        problem=problem,
        remedy=remedy,
        entered=entered or {},
    )


def _start(request: Request, run: ShownRun) -> int:
    """The first entry to show: that named by `from`, or one shortly before the entry `at` or the `step`."""
    start, target = whole_number(request, "from"), whole_number(request, "at")
    last = max(len(run.entries) - 1, 0)
    if (step := whole_number(request, "step")) is not None:
        start = next((entry.number for entry in run.entries if entry.step == max(step, 1)), last)
    elif target is not None:
        start = max(target - _LEAD_IN, 0)
        if start + len(window(run.entries[start:])) <= target:
            start = target
    return min(start or 0, last)


def _siblings(operations: Operations, run: ShownRun) -> list[Brief]:
    """The runs of its group around it, oldest first."""
    if not run.brief.group:
        return []
    briefs, group = Briefs(operations.database), Filters(run.record.organization_id, group=run.brief.group)
    older, newer = (briefs.beside(run.brief, group, older=side, limit=_SIBLINGS_EACH_SIDE) for side in (True, False))
    return [*reversed(older), run.brief, *newer] if older or newer else []


def _origin(operations: Operations, run: ShownRun) -> Brief | None:
    """A fork may have been made from a file, or outlive its origin."""
    with suppress(NotFoundError):
        return Briefs(operations.database).get(operations.organization_id, run.fork_of) if run.fork_of else None
    return None


def _traces(run: ShownRun, template: str | None) -> list[tuple[str, str | None]]:
    given = run.fact("trace_ids")
    ids = [each for each in given if isinstance(each, str)][:_MAX_TRACES] if isinstance(given, list) else []
    # Posted data may name anything, and dots could lead to another page of the backend.
    return [
        (each, template.replace("{trace_id}", quote(each)) if template and each.replace("-", "").isalnum() else None)
        for each in ids
    ]


def _refused(
    request: Request,
    operations: Operations,
    view: View,
    trajectory_id: str,
    problem: str,
    entered: dict[str, str] | None = None,
) -> Response:
    run = ShownRun.load(operations, trajectory_id)
    return _run_page(
        request, operations, view, run, status=422, problem=f"Nothing was changed. {problem}", entered=entered
    )
