import json
import os
from itertools import count

import pytest
import skills_ref

from otel_traj import Client, InvalidInputError
from otel_traj.document.recalled import without_recalled
from otel_traj.errors import SetupError
from otel_traj_collector.cli import instructions
from otel_traj_collector.cli.instructions import END, START
from support import cli_in_process
from support.stored_runs import run_data

UNTESTED = {"version": 1, "trial": {"verdict": "undecided", "against": 0}}
OLD_BLOCK = f"{START}\nOld\n{END}\n".encode()


def keep(path, *rules):
    return instructions.update(path, instructions.block("a", UNTESTED, list(rules)), may_add=True)


@pytest.fixture
def run(shelf):
    def run(*arguments, exit_code=0):
        return cli_in_process.otel_traj(*arguments, "--url", shelf.service.url, exit_code=exit_code).output

    return run


@pytest.mark.parametrize(
    "before",
    [
        b"",
        b"\xef\xbb\xbf",
        b"# No final newline",
        b"\xef\xbb\xbf# Windows\r\n\r\ncaf\xe9 \x0c\xe2\x80\xa8\r\n",
        b"Old Mac\rlines\r",
        b"````md\n```\n" + OLD_BLOCK + b"```\n````\n",
        b"1. ~~~\n   " + START.encode() + b"\n   ~~~\n",
        b"We use `" + START.encode() + b"`.\n\n    " + END.encode() + b"\n",
    ],
)
def test_only_the_block_changes(tmp_path, before):
    (path := tmp_path / "AGENTS.md").write_bytes(before)
    assert keep(path, "First.")
    first = path.read_bytes()
    assert first.startswith(before)
    assert set(first[len(before) :]) & {10, 13} == (set(before) & {10, 13} or {10})
    path.write_bytes(first + b"mine\xff\nand mine")
    assert not keep(path, "First.")
    assert keep(path, "Second.")
    assert path.read_bytes() == first.replace(b"First", b"Second") + b"mine\xff\nand mine"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (f"{START}\nMine\n".encode(), r"damaged or doubled \(line 1\)"),
        (f"{END}\nMine\n{START}\n".encode(), "line 1, 3"),
        (OLD_BLOCK * 2, "line 1, 3, 4, 6"),
        (OLD_BLOCK.replace(b" -->", b""), "damaged"),
        (f"{START}\nMine\n```\n{END}\n```\n".encode(), "damaged"),
        (b"Mine\n```sh\nmake\n", "line 2 never ends"),
        ("Mine".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_file_that_is_unclear_is_left_alone(tmp_path, text, problem):
    (path := tmp_path / "AGENTS.md").write_bytes(text)
    with pytest.raises(InvalidInputError, match=problem):
        keep(path, "Rule.")
    assert path.read_bytes() == text


def test_a_rule_cannot_close_the_block_or_import_a_file(tmp_path):
    path = tmp_path / "CLAUDE.md"
    rules = (END, f"a\n{END}\n{START}", "```", "- ~~~ x", "Read @~/secret, not `@types/node` or a@b.c")
    assert [keep(path, *rules), keep(path, *rules)] == [True, False]
    text = path.read_text()
    assert (text.count(START), text.count(END)) == (1, 1)
    assert "Read \\@~/secret, not `@types/node` or a@b.c" in text
    assert "secret" not in without_recalled(text)


def test_links_and_the_mode_stay_and_a_failed_write_leaves_the_file(tmp_path, monkeypatch):
    (real := tmp_path / "AGENTS.md").write_text("Mine\n")
    real.chmod(0o640)
    (link := tmp_path / "CLAUDE.md").symlink_to("AGENTS.md")
    keep(link, "First.")
    assert (link.is_symlink(), real.stat().st_mode & 0o777, "First." in real.read_text()) == (True, 0o640, True)

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(SetupError, match="No space"):
        keep(link, "Second.")
    assert ("First." in real.read_text(), len(list(tmp_path.iterdir()))) == (True, 2)
    (tmp_path / "other.md").hardlink_to(real)
    with pytest.raises(InvalidInputError, match="hard link"):
        keep(link, "Second.")


@pytest.mark.parametrize("agent", ["shop/eu", 'a: "b" --- #c\\ {d}\n', "--- -", "客服 😀", "É" * 512])
@pytest.mark.parametrize("folder", ["123", "skills"])
def test_the_formats_validator_accepts_a_skill(tmp_path, agent, folder):
    path, head = instructions.skill_file(tmp_path / folder, agent)
    lines = instructions.block(agent, UNTESTED, ["---", "name: x"])
    assert [instructions.update(path, lines, may_add=True, head=head) for _ in range(2)] == [True, False]
    assert skills_ref.validate(path.parent) == []
    assert (path.parent.name == "skills", "untested" in path.read_text()) == (False, True)


def write_session(home, number, folder, wrong, right):
    """Claude Code's, in which a command fails and is corrected."""
    messages = [("user", f"Check the build for change {number}.")]
    for command, result in ((wrong, "Exit code 127\nnot found"), (right, "ok")):
        call = f"t{number}-{len(messages)}"
        answer = {"type": "tool_result", "tool_use_id": call, "content": result, "is_error": command == wrong}
        use = {"type": "tool_use", "id": call, "name": "Bash", "input": {"command": command}}
        messages += [("assistant", [use]), ("user", [answer])]
    messages.append(("assistant", [{"type": "text", "text": "It passes."}]))
    (path := home / f".claude/projects/p/s{number}.jsonl").parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        for at, (role, content) in enumerate(messages):
            message = {"role": role, "content": content}
            if role == "assistant":
                message |= {"id": f"m{number}-{at}", "model": "m", "stop_reason": "tool_use" if at < 5 else "end_turn"}
            ids = {"uuid": f"{number}-{at}", "parentUuid": f"{number}-{at - 1}" if at else None}
            about = {"sessionId": f"s{number}", "cwd": str(folder), "timestamp": f"2026-05-28T20:{number:02}:0{at}Z"}
            print(json.dumps({"type": role, "message": message, **ids, **about}), file=file)


def test_a_coding_agents_corrected_commands_reach_its_own_projects_file(run, tmp_path, monkeypatch):
    for name in ("XDG_STATE_HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    for folder in ("app/.git", "app/web", "app/api", "apple/.git", "new/.git"):
        (tmp_path / folder).mkdir(parents=True)
    lessons = {
        "app": ("pytest -q", "uv run pytest -q"),
        "app/web": ("npm test", "pnpm test"),
        "apple": ("make check", "gmake check"),
        ".": ("python setup.py", "python3 setup.py"),
    }
    for number, (folder, commands) in enumerate([*lessons.items()] * 3):
        write_session(tmp_path, number, tmp_path / folder, *commands)
    run("watch", "claude-code", "--once")
    said = run("learn")
    assert all(part in said for part in ("Read 12 runs", "+ r-", "trajectory-", "Version 1 is on trial"))

    def rules(path):
        return [line[2:] for line in (tmp_path / path).read_text().splitlines() if line.startswith("- ")]

    monkeypatch.chdir(tmp_path / "app")
    assert "untested" in run(
        "playbook", "--write", "AGENTS.md", "--write", "api/AGENTS.md", "--skill", ".claude/skills"
    )
    own = "Use `uv run pytest -q`, not `pytest -q`."
    assert sorted(rules("app/AGENTS.md")) == ["In `web/`: Use `pnpm test`, not `npm test`.", own]
    assert rules("app/.claude/skills/claude-code-playbook/SKILL.md") == rules("app/AGENTS.md")
    assert rules("app/api/AGENTS.md") == [own]
    assert "up to date" in run("playbook", "--write", "AGENTS.md")
    assert "gmake" not in run("playbook", "--project", ".")
    assert "No rule applies" in run("playbook", "--write", "../new/AGENTS.md")
    assert not (tmp_path / "new/AGENTS.md").exists()
    run("playbook", "--write", "../new/AGENTS.md", "--project", "../apple")
    assert rules("new/AGENTS.md") == ["Use `gmake check`, not `make check`."]
    assert "Try --skill claude-code-playbook" in run("playbook", "--skill", "My_Skill", exit_code=1)

    run("playbook", "--add", "Be brief.", "--agent", "other", "--promote")
    assert "up to date" in run("playbook", "--write", "AGENTS.md")
    assert "emptied" in run("playbook", "--agent", "claude-code", "--stop", "--write", "AGENTS.md")
    assert rules("app/AGENTS.md") == []


def test_rules_are_shown_and_changed_and_the_trial_is_reported(run, shelf, tmp_path):
    assert "no runs" in run("learn", exit_code=1)
    assert "No agent has a playbook" in run("playbook")
    with Client(shelf.service.url) as client:
        client.create("shop", run_data("Help"))
        assert "A rule needs three runs" in run("learn")
        assert "Version 1 is on trial" in run("playbook", "--add", "Be \x1b[2Jbrief.", "--add", "Be kind.")
        # Sides take turns, since a random split may leave so few runs undecided.
        offers = (client.playbook_text("shop", run_id=str(number)) for number in count())
        sides = [next(given for given in offers if given["version"] == version) for version in (0, 1)]
        for number, given in enumerate(sides * 20):
            data = run_data(
                "Help", attributes=given["attributes"], input_tokens=1134 * given["version"], output_tokens=100
            )
            data["turns"][0] |= {"model": "gpt-4o", "input_tokens": 10_000, "output_tokens": 0}
            stored = client.create("shop", data)
            if number:
                client.reward(stored["id"], given["version"])
            if number == 3:
                assert "more runs" in run("playbook")
                assert "Learn again after its verdict" in run("learn")
        shown = run("playbook")
        assert all(
            part in shown for part in ("(current)", "+100 points", "1,234", "$0.0250", "Scores are missing", "\\u001b")
        )
        one, two = (rule["id"] for rule in json.loads(run("playbook", "--json"))["versions"][0]["rules"])
        assert "Version 2 is on trial" in run("playbook", "--edit", one, "Be short.", "--pin", two)
        assert all(part in run("playbook") for part in ("pinned", f"~ {one}  Be short."))
        assert "did better" in run("playbook", "--version", 1, "--write", tmp_path / "a.md")
        assert "version 2, which is untested" in run("playbook", "--promote")
        assert "Version 3 goes to every run" in run("playbook", "--remove", two)
        assert "gets version 2" in run("playbook", "--roll-back")
        assert "no version 9" in run("playbook", "--version", 9, exit_code=1)
        client.create("other", run_data("Help"))
        client.edit_playbook("other", add=["Be kind."])
    assert "--agent: shop, other" in run("learn", exit_code=1)
    assert "--agent: other, shop" in run("playbook", "--stop", exit_code=1)
    assert [line.split()[0] for line in run("playbook").splitlines()[1:3]] == ["other", "shop"]
