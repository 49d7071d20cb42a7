import json
import re
import unicodedata

import click
import pytest

from otel_traj.client import Filters
from otel_traj_collector.cli import browse
from support import cli
from support.canned import canned_server
from support.cli_in_process import error_line, otel_traj
from support.terminal import terminal_output

ID = re.compile(r"trajectory-[0-9a-f-]{36}")
NOISY = "a\x1b[2Jb\x07c\x9b1md\re\u202ef\x08g"


def run_data(task, **metadata):
    messages = [
        {"role": "user", "content": [{"type": "text", "text": task}]},
        {"role": "assistant", "content": [{"type": "text", "text": "It is done."}]},
    ]
    return {"metadata": {"status": "completed", "step_count": 1, **metadata}, "turns": [{"messages": messages}]}


def test_an_id_from_the_list_can_be_shown_in_any_locale(client):
    older = client.create("travel", run_data("Fly me to 東京"))["id"]
    newer = client.create("support", run_data("Refund\nmy teapot", status="failed"))["id"]
    client.reward(newer, 0.5)
    ascii_only = {"LC_ALL": "C", "PYTHONIOENCODING": "ascii"}

    heading, first, second = cli.otel_traj("list", env=ascii_only).stdout.splitlines()
    assert heading.split() == ["ID", "TIME", "AGENT", "RESULT", "SCORE", "STEPS", "TASK"]
    assert re.fullmatch(rf"{newer}  \S+ \S+  support  passed +0.50 +1 +Refund my teapot", first)
    assert second.split()[0] == older
    assert "user      Fly me to 東京\nassistant It is done.\n" in cli.otel_traj("show", older, env=ascii_only).stdout
    assert json.loads(otel_traj("show", older, "--json").stdout)["data"] == run_data("Fly me to 東京")
    assert "trajectory-unknown" in error_line("show", "trajectory-unknown")


def test_a_long_list_goes_over_several_pages_and_says_how_to_go_on(client):
    ids = [client.create("support", {"n": n})["id"] for n in range(103)][::-1]
    first = otel_traj("list", "--limit", 101)
    assert ID.findall(first.stdout) == ids[:101]
    assert f"--after {ids[100]}" in first.stderr
    rest = cli.otel_traj("list", "--after", ids[100], "--json")
    assert ([record["id"] for record in json.loads(rest.stdout)], rest.stderr) == (ids[101:], "")


def test_every_filter_is_an_option_and_applies(client):
    for command in (browse.list_trajectories, browse.search):
        assert set(Filters.__annotations__) <= {parameter.name for parameter in command.params}
    metadata = {"tools_used": ["t"], "models": ["m"], "group": "g", "conversation_id": "c", "user_id": "u"}
    wanted = client.create("a", run_data("wanted", **metadata) | {"outcome": {"type": "success"}})["id"]
    client.update(wanted, tags=["x"], outcome_score=0.5)
    client.create("a", run_data("other"))
    options = "--agent a --min-score 0.4 --max-score 0.6 --status completed --outcome success --tool t --model m "
    options += "--tag x --group g --conversation-id c --user-id u --since 2h --until 2999-01-01"
    assert ID.findall(otel_traj("list", *options.split()).stdout) == [wanted]
    wrong = otel_traj("list", "--since", "lately", exit_code=2)
    assert "30m, 2h or 7d" in wrong.stderr


def test_an_empty_answer_says_why(client):
    for command in (["list"], ["search", "refund"]):
        done = otel_traj(*command)
        assert (done.stdout, "no trajectories yet" in done.stderr) == ("", True)
    assert otel_traj("list", "--json").stdout == "[]\n"
    client.create("support", run_data("Refund my teapot"))
    assert "no score" in otel_traj("list", "--min-score", 0).stderr


def test_search_puts_the_best_match_first(client, service):
    wanted = client.create("support", run_data("Refund my broken teapot"))["id"]
    client.create("travel", run_data("Book a flight to Oslo"))
    service.drain(120)
    found = otel_traj("search", "teapot", "refund").stdout
    assert re.match(r"\d\.\d\d  Refund my broken teapot\n +→ It is done\.\n", found)
    assert ID.findall(found)[0] == wanted
    as_json = json.loads(otel_traj("search", "teapot", "--agent", "support", "--json").stdout)
    assert [result["trajectory"]["id"] for result in as_json["results"]] == [wanted]


def test_search_prints_the_services_notice():
    answer = {"results": [], "mode": "words", "notice": "Search uses words alone."}
    with canned_server(200, json.dumps(answer).encode()) as server:
        done = cli.otel_traj("search", "refund", "--json", "--url", server.url)
    assert (json.loads(done.stdout), done.stderr) == (answer, "Search uses words alone.\n")


def test_recorded_control_characters_never_reach_the_terminal(client, service):
    data = run_data(f"teapot {NOISY}", group=NOISY, models=[NOISY], gaps=[NOISY]) | {NOISY: NOISY}
    data["turns"].append({"thread": NOISY, "error": {"message": NOISY}})
    id_ = client.create(NOISY, data)["id"]
    client.update(id_, tags=[NOISY])
    service.drain(120)
    for command in (["list"], ["show", id_], ["search", "teapot"], ["show", id_, "--json"]):
        shown = terminal_output(*command, env={"NO_COLOR": 1})
        assert r"a\u001b[2Jb" in shown
        assert {c for c in shown if unicodedata.category(c) in ("Cc", "Cf")} == {"\n"}
    assert json.loads(shown)["data"] == data


@pytest.mark.parametrize("columns", [80, 160])
def test_a_terminal_gets_colour_and_lines_that_fit(client, columns):
    id_ = client.create("support", run_data("Please refund my teapot. " * 30))["id"]
    for command in (["list"], ["show", id_]):
        shown = terminal_output(*command, columns=columns)
        assert id_ in click.unstyle(shown) != shown
        assert max(map(len, click.unstyle(shown).splitlines())) <= columns
