"""An agent's playbook: its rules with their evidence, how versions differ, each one's trial, and the forms."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from msgspec import to_builtins

from otel_traj.errors import InvalidInputError, NotFoundError
from otel_traj.learning import Rule
from otel_traj.learning.trials import Look
from otel_traj.store.records.listing import Listing
from otel_traj_collector import display
from otel_traj_collector.backend import CallerOperations
from otel_traj_collector.http.inputs import from_fields, whole_number
from otel_traj_collector.http.replies import Refusal
from otel_traj_collector.operations import Operations
from otel_traj_collector.playbooks import Editing, Learning, Revised, VersionChoice
from otel_traj_collector.web.rendering import Form, page, redirect
from otel_traj_collector.web.selection import AskedView, View

router = APIRouter(include_in_schema=False)


class _Change(NamedTuple):
    """One rule as two versions have it. A side is None if that version lacks the rule."""

    old: Rule | None
    new: Rule | None


@router.get("/playbook")
def playbook(request: Request, view: AskedView, operations: CallerOperations) -> HTMLResponse:
    return _page(request, view, operations)


@router.post("/playbook/learn")
def learn(request: Request, view: AskedView, operations: CallerOperations, form: Form) -> Response:
    asked = Learning(replace="replace" in form)
    return _changed(request, view, operations, form, lambda agent_id: operations.playbooks.learn(agent_id, asked))


@router.post("/playbook/edit")
def edit(request: Request, view: AskedView, operations: CallerOperations, form: Form) -> Response:
    """`text` is the new wording of `rule`, or else a new rule. `pin`, `unpin` and `remove` each name one."""
    fields: dict[str, Any] = {name: [form[name]] for name in ("pin", "unpin", "remove") if name in form}
    if "text" in form:
        fields |= {"reword": {form["rule"]: form["text"]}} if "rule" in form else {"add": [form["text"]]}
    fields["project"] = form.get("project") or None
    return _changed(
        request, view, operations, form, lambda agent: operations.playbooks.edit(agent, from_fields(fields, Editing))
    )


@router.post("/playbook/promote")
def promote(request: Request, view: AskedView, operations: CallerOperations, form: Form) -> Response:
    return _changed(request, view, operations, form, lambda agent: operations.playbooks.promote(agent, _chosen(form)))


@router.post("/playbook/stop")
def stop(request: Request, view: AskedView, operations: CallerOperations, form: Form) -> Response:
    return _changed(request, view, operations, form, operations.playbooks.stop)


@router.post("/playbook/rollback")
def roll_back(request: Request, view: AskedView, operations: CallerOperations, form: Form) -> Response:
    return _changed(request, view, operations, form, lambda agent: operations.playbooks.roll_back(agent, _chosen(form)))


def _chosen(form: dict[str, str]) -> int | None:
    """The version that the form names. Its page sets it, so that sending the form twice does not act twice."""
    return from_fields({"version": form.get("version")}, VersionChoice).version


def _changed(
    request: Request, view: View, operations: Operations, form: dict[str, str], change: Callable[[str], object]
) -> Response:
    if not (agent_id := view.filters.agent_id):
        raise Refusal(422, "The form names no agent. Choose one on the Playbook page.")
    try:
        answer = change(agent_id)
    except (Refusal, InvalidInputError, NotFoundError) as error:
        problem = error.detail if isinstance(error, Refusal) else str(error)
        return _page(request, view, operations, status=422, problem=f"Nothing was changed. {problem}", entered=form)
    if isinstance(answer, Revised) and answer.result != "created" and request.scope["path"].endswith("/learn"):
        why = f" {display.WHAT_RULES_NEED}" if answer.result == "unchanged" else ""
        return _page(request, view, operations, notice=answer.notice + why)
    return redirect(view.link("/playbook", note="saved"))


def _page(request: Request, view: View, operations: Operations, status: int = 200, **said: Any) -> HTMLResponse:
    listed = operations.playbooks.listed()
    known = Listing(operations.playbooks.database).suggestions(view.filters.organization_id).get("agent_id", [])
    agents = list(dict.fromkeys([*(each.agent_id for each in listed), *known]))
    choices = [each.agent_id for each in listed] or agents
    agent_id = view.filters.agent_id or (choices[0] if len(choices) == 1 else None)
    context: dict[str, Any] = {"notice": None, "problem": None, "entered": {}, "book": None, "shown": None} | said
    if agent_id:
        book = context["book"] = operations.playbooks.get(agent_id)
        versions = {each.version: each for each in book.versions}
        number = whole_number(request, "version") or book.on_trial or book.current or len(versions)
        if number:
            shown = versions.get(number)
            against = whole_number(request, "against") if "against" in request.query_params else shown and shown.parent
            if shown is None or against not in (0, *versions):
                raise NotFoundError("This playbook has no such version. Choose one on the Playbook page.")
            context |= {
                "shown": shown,
                "trial": to_builtins(shown.trial),
                "is_latest": number == (book.on_trial or book.current),
                "against": against,
                "changes": _changes(versions[against].rules if against else [], shown.rules),
                "chart": _chart(shown.trial.history),
            }
    # A playbook is of all the agent's runs, so no other filter applies.
    view = replace(view, q="", given={"agent_id": agent_id} if agent_id else {})
    listing = {each.agent_id: each for each in listed}
    return page(
        request, "playbook.html", status=status, view=view, agents=agents, listed=listing, display=display, **context
    )


def _changes(old: list[Rule], new: list[Rule]) -> list[_Change]:
    before, after = ({rule.id: rule for rule in rules} for rules in (old, new))
    pairs = (_Change(before.get(rule_id), after.get(rule_id)) for rule_id in before | after)
    return [pair for pair in pairs if not (pair.old and pair.new and pair.old.text == pair.new.text)]


def _chart(looks: list[Look]) -> dict[str, str] | None:
    """SVG points in a square of 100. Runs go across, and differences from +1 at the top to -1 at the bottom."""
    if not looks:
        return None

    def points(pairs: list[tuple[int, float]]) -> str:
        return " ".join(f"{100 * runs / looks[-1].runs:.2f},{50 - 50 * value:.2f}" for runs, value in pairs)

    highs, lows = [(look.runs, look.high) for look in looks], [(look.runs, look.low) for look in looks]
    return {
        "interval": points([(0, 1), *highs, *reversed(lows), (0, -1)]),
        "difference": points([(look.runs, look.difference) for look in looks if look.difference is not None]),
    }
