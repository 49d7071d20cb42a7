"""`learn` and `playbook`: make an agent's rules, see how their trial goes, change them, and write them to files."""

from collections.abc import Sequence
from pathlib import Path

import click

from otel_traj.client import Client
from otel_traj.client.requests import Json
from otel_traj.errors import NotFoundError
from otel_traj_collector import display
from otel_traj_collector.cli import instructions
from otel_traj_collector.cli.options import url_option
from otel_traj_collector.terminal import as_line, note, one_line, write, write_json
from otel_traj_collector.terminal import playbook as shown

_TIMEOUT_S = 600
_AGENTS_NAMED = 20

_agent_option = click.option(
    "--agent", "--agent-id", "agent_id", metavar="ID", help="Which agent. Not needed if there is only one."
)
_share_option = click.option(
    "--share",
    type=click.FloatRange(0.05, 0.95),
    metavar="SHARE",
    help="The share of runs that get the new version in its trial.  [default: 0.5]",
)


@click.command()
@_agent_option
@_share_option
@click.option("--max-tokens", type=click.IntRange(100, 5000), metavar="N", help="The playbook's size.  [default: 500]")
@click.option("--state-tools", metavar="NAMES", envvar="OTEL_TRAJ_STATE_TOOLS", help="As for `otel-traj failures`.")
@click.option("--replace", is_flag=True, help="Stop a trial that is under way, and build on its version.")
@click.option("--dry-run", is_flag=True, help="Show the edits, and store nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the edits and the version, as JSON.")
@url_option
def learn(
    agent_id: str | None,
    share: float | None,
    max_tokens: int | None,
    state_tools: str | None,
    replace: bool,
    dry_run: bool,
    as_json: bool,
    url: str | None,
) -> None:
    """Learn rules from an agent's runs, and start their trial.

    Rules come from what sets successes apart from failures, from errors that were then fixed, and from users'
    corrections. They make a new version of the agent's playbook. This needs no LLM.
    """
    with Client(url, timeout_s=_TIMEOUT_S) as client:
        if agent_id is None:
            if not (agents := list(client.stats()["by_agent"])):
                raise NotFoundError(f"The service at {client.url} has no runs to learn from. Try `otel-traj demo`.")
            agent_id = _only(agents)
        answer = client.learn(
            agent_id, share=share, max_tokens=max_tokens, state_tools=state_tools, replace=replace, dry_run=dry_run
        )
    if as_json:
        write_json(answer)
        return
    write(shown.revised(answer))
    if answer["result"] == "unchanged":
        write([display.WHAT_RULES_NEED])
    elif answer["result"] == "waiting":
        note("`otel-traj playbook` shows the trial, and --replace ends it.")
    elif answer["result"] == "created":
        note("Runs join the trial by putting otel_traj.playbook() in their system prompt.")
        note("For a coding agent, run `otel-traj playbook --write AGENTS.md` in the project's folder.")


@click.command()
@_agent_option
@click.option(
    "--version", "number", type=click.IntRange(0), metavar="N", help="The one to show, write, promote or roll back to."
)
@click.option("--add", multiple=True, metavar="TEXT", help="Add a rule of your own.")
@click.option("--edit", nargs=2, multiple=True, metavar="RULE TEXT", help="Reword the rule with this id.")
@click.option("--pin", multiple=True, metavar="RULE", help="Keep learning from changing this rule.")
@click.option("--unpin", multiple=True, metavar="RULE", help="Undo --pin.")
@click.option("--remove", multiple=True, metavar="RULE", help="Take this rule out at once, and never learn it again.")
@_share_option
@click.option("--promote", is_flag=True, help="Give the version on trial, or these edits, to every run.")
@click.option("--stop", is_flag=True, help="End the trial with no verdict.")
@click.option("--roll-back", "--rollback", is_flag=True, help="Go back to the version before the current one.")
@click.option(
    "--write", "files", multiple=True, type=click.Path(path_type=Path), metavar="FILE", help="Keep a block of it here."
)
@click.option("--skill", type=click.Path(path_type=Path), metavar="FOLDER", help="Write it as an Agent Skill.")
@click.option(
    "--project",
    type=click.Path(path_type=Path, resolve_path=True),
    metavar="FOLDER",
    help="Whose rules to show, write or add to.  [default: all; for a file, its own]",
)
@click.option("--json", "as_json", is_flag=True, help="Print every version with its rules and trial, as JSON.")
@url_option
def playbook(
    agent_id: str | None,
    number: int | None,
    add: tuple[str, ...],
    edit: tuple[tuple[str, str], ...],
    pin: tuple[str, ...],
    unpin: tuple[str, ...],
    remove: tuple[str, ...],
    share: float | None,
    promote: bool,
    stop: bool,
    roll_back: bool,
    files: tuple[Path, ...],
    skill: Path | None,
    project: Path | None,
    as_json: bool,
    url: str | None,
) -> None:
    """Show an agent's rules and their trial, change them, or write them to AGENTS.md.

    A change of the text makes a new version, which goes on trial. The options for rules may be repeated.

    --write keeps one marked block of a file such as AGENTS.md or CLAUDE.md up to date, and leaves the rest of it alone.
    It writes the current version, or a newer one whose trial has no runs.
    """
    has_edits = bool(add or edit or pin or unpin or remove)
    if (has_edits or promote) + stop + roll_back > 1:
        raise click.UsageError("--stop and --roll-back go with no other change. Give one at a time.")
    if number is not None and (has_edits or stop):
        raise click.UsageError("Edits and --stop apply to the latest version. Leave out --version.")
    has_change, has_files = has_edits or promote or stop or roll_back, bool(files or skill)
    folder, said = str(project) if project else None, list[str]()
    with Client(url) as client:
        if agent_id is None:
            listed = client.playbooks()
            if len(listed) != 1 and not (has_change or has_files):
                _list(listed, as_json)
                return
            agents = [each["agent_id"] for each in listed]
            if len(agents) > 1 and has_files and not has_change:
                agents = _with_rules_for(client, agents, project or skill or files[0].parent) or agents
            agent_id = _only(agents or (list(client.stats()["by_agent"]) if add else []))
        if has_edits:
            changes = {"add": add, "pin": pin, "unpin": unpin, "remove": remove}
            answer = client.edit_playbook(
                agent_id, **changes, reword=dict(edit), project=folder, share=share, promote=promote or None
            )
            said += [f"Pinned {as_line(each)}." for each in pin] + [f"Unpinned {as_line(each)}." for each in unpin]
            said += shown.revised(answer)
        elif stop:
            said.append(_in_use(client.stop_trial(agent_id)))
        elif has_change:
            change = client.roll_back_playbook if roll_back or number == 0 else client.promote_playbook
            said.append(_in_use(change(agent_id, number)))
        book = client.playbook(agent_id, project=folder)
    if not book["versions"] and (has_files or not as_json):
        raise NotFoundError(f"{agent_id} has no playbook. `otel-traj learn` makes one from its runs.")
    if said and not as_json:
        write(said)
    if has_files:
        version = _to_write(book) if number is None else _numbered(book, number) if number else None
        targets = [(file, "") for file in files] + ([instructions.skill_file(skill, agent_id)] if skill else [])
        for path, head in targets:
            line = _write(path, head, agent_id, version, project or path.parent)
            note(line) if as_json else write([line])
    if as_json:
        write_json(book)
    elif not (has_change or has_files):
        version = _numbered(book, number if number is not None else book["on_trial"] or book["current"] or None)
        if project:
            applying = instructions.rules_for(version["rules"], project)
            version["rules"] = [rule for rule in version["rules"] if rule["id"] in applying]
        write(shown.playbook(book, version))


def _only(agents: Sequence[str]) -> str:
    if not agents:
        raise NotFoundError("No agent has a playbook. `otel-traj learn` makes one.")
    if len(agents) > 1:
        more = f" and {len(agents) - _AGENTS_NAMED:,} more" if len(agents) > _AGENTS_NAMED else ""
        raise click.ClickException(f"Name one agent with --agent: {as_line(list(agents[:_AGENTS_NAMED]))}{more}.")
    return agents[0]


def _list(listed: list[Json], as_json: bool) -> None:
    if as_json:
        write_json(listed)
    elif listed:
        write(shown.playbooks(listed))
    else:
        note("No agent has a playbook yet. `otel-traj learn` makes one from an agent's runs.")


def _with_rules_for(client: Client, agents: list[str], folder: Path) -> list[str]:
    """The agents that have a rule of this very project."""
    versions = {agent: _to_write(client.playbook(agent)) for agent in agents}
    return [
        agent
        for agent, version in versions.items()
        if version and instructions.rules_for([rule for rule in version["rules"] if rule["project"]], folder)
    ]


def _in_use(book: Json) -> str:
    if not book["current"]:
        return "Runs get no playbook."
    trial = _numbered(book, book["current"])["trial"]
    return f"Every run gets version {book['current']}, which is {display.standing(trial)}."


def _numbered(book: Json, number: int | None) -> Json:
    """The version with this number, by default the newest."""
    found = [each for each in book["versions"] if number in (None, each["version"])]
    if not found:
        raise NotFoundError(f"This playbook has no version {number}. Its versions are 1 to {len(book['versions'])}.")
    return dict(found[-1])


def _to_write(book: Json) -> Json | None:
    """An agent that reads its rules from a file joins no trial, so a trial without runs is not waited for."""
    if book["on_trial"]:
        tried = _numbered(book, book["on_trial"])
        if not (book["current"] and tried["trial"]["new"]["runs"] + tried["trial"]["control"]["runs"]):
            return tried
    return _numbered(book, book["current"]) if book["current"] else None


def _write(path: Path, head: str, agent_id: str, version: Json | None, folder: Path) -> str:
    """Says what it did. With no rules, a block is emptied and none is added."""
    rules = instructions.rules_for(version["rules"], folder) if version else {}
    lines = instructions.block(agent_id, version, list(rules.values()))
    has_changed = instructions.update(path, lines, may_add=bool(rules), head=head)
    if version and rules:
        what = f"{display.counted(len(rules), 'rule')} of version {version['version']}"
        done = f"Wrote {what} to {path}." if has_changed else f"{path} is up to date, with {what}."
        return one_line(f"{done} That version is {display.standing(version['trial'])}.")
    why = f"No rule applies in {folder.resolve()}" if version else "No version is in use"
    done = f"the block in {path} was emptied" if has_changed else f"{path} was not changed"
    others = sorted({rule["project"] for rule in version["rules"]}) if version else []
    return one_line(f"{why}, so {done}." + (f" --project chooses one of {as_line(others)}." if others else ""))
