"""Playbooks, their versions and their trials, from the routes' answers."""

from collections.abc import Iterable, Iterator

from otel_traj.client.requests import Json
from otel_traj_collector import display
from otel_traj_collector.terminal import as_line, bold, dim, table

_RUNS_NAMED = 3
_SIGNS = {"add": "+", "reword": "~", "remove": "-"}


def playbooks(listed: list[Json]) -> Iterator[str]:
    rows = [[each["agent_id"], each["current"] or None, each["on_trial"], each["versions"]] for each in listed]
    yield from _table(["AGENT", "CURRENT", "ON TRIAL", "VERSIONS"], rows)
    yield dim("--agent shows one.")


def playbook(book: Json, shown: Json) -> Iterator[str]:
    state = f"version {shown['version']} ({_state(shown)})"
    yield display.joined(bold(as_line(book["agent_id"])), state, display.standing(shown["trial"]))
    for project in dict.fromkeys(rule["project"] for rule in shown["rules"]):
        yield from ("", bold(f"In {as_line(project)}" if project else "Rules"))
        for rule in (rule for rule in shown["rules"] if rule["project"] == project):
            yield f"  {rule['id']}  {as_line(rule['text'])}"
            yield from _support(rule, rule["evidence"] or "Written by hand.")
    if not shown["rules"]:
        yield from ("", "It has no rules.")
    if shown["parent"] and shown["edits"]:
        yield from ("", bold(f"Changes from version {shown['parent']}"), *map(_edit, shown["edits"]))
    yield from ("", *trial(shown), "", *_versions(book["versions"]))


def revised(answer: Json) -> Iterator[str]:
    """What came of learning or editing."""
    rules = {rule["id"]: rule for rule in answer["version"]["rules"]} if answer["version"] else {}
    if answer["runs"] is not None:
        yield f"Read {display.counted(answer['runs'], 'run')}."
    for edit in answer["edits"]:
        yield _edit(edit)
        yield from _support(rules.get(edit["rule_id"]), edit["reason"], with_project=True)
    yield bold(as_line(answer["notice"]))


def trial(version: Json) -> Iterator[str]:
    found = version["trial"]
    yield f"{bold('Trial against ' + display.version_name(found['against']))}: {display.trial_result(found)}"
    if found["new"]["runs"] + found["control"]["runs"]:
        rows = [
            [
                display.version_name(number),
                *(display.number(side[name]) for name in ("runs", "missing")),
                display.score(side["score"]),
                display.number(side["tokens"]),
                display.dollars(side["cost_usd"]),
            ]
            for number, side in ((version["version"], found["new"]), (found["against"], found["control"]))
        ]
        yield from _table(["SIDE", "RUNS", "UNSCORED", "SCORE", "TOKENS A RUN", "COST A RUN"], rows)
    yield from map(as_line, found["notices"])


def _versions(versions: list[Json]) -> Iterator[str]:
    rows = [
        [
            each["version"],
            _state(each),
            each["author"],
            len(each["rules"]),
            each["trial"]["verdict"],
            None if (difference := each["trial"]["difference"]) is None else display.points(difference),
            display.local_time(each["created_at"])[:16],
        ]
        for each in reversed(versions)
    ]
    return _table(["VERSION", "STATE", "BY", "RULES", "VERDICT", "POINTS", "CREATED"], rows)


def _state(version: Json) -> str:
    return str(version["state"]).replace("_", " ")


def _edit(edit: Json) -> str:
    return f"{_SIGNS[edit['kind']]} {edit['rule_id']}  {as_line(edit['text'])}"


def _support(rule: Json | None, evidence: str, *, with_project: bool = False) -> Iterator[str]:
    indent = " " * 14
    marks = [name for name in ("pinned", "edited") if rule and rule[name]]
    project = f"in {as_line(rule['project'])}" if rule and rule["project"] and with_project else ""
    yield indent + dim(display.joined(as_line(evidence), *marks, project))
    if rule and (named := rule["runs"][:_RUNS_NAMED]):
        more = rule["support"] - len(named)
        yield indent + dim(as_line(named) + (f" and {more:,} more" if more > 0 else ""))


def _table(heading: list[str], rows: Iterable[Iterable[object]]) -> Iterator[str]:
    first, *lines = table([heading, *([as_line(cell) or "-" for cell in row] for row in rows)])
    yield from (dim(first), *lines)
