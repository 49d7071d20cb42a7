"""Every run in the files is kept, whatever its id, and none is added twice."""

import json
from collections import Counter

import httpx
import psycopg
import pytest
from click.testing import CliRunner

from otel_traj import Client
from otel_traj.document import trajectory_id
from otel_traj_collector.cli.importing import convert, import_files
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support.secrets import planted

TIME = "2026-01-31T09:30:00Z"


def log(answer, **more):
    return {"messages": [{"role": "user", "content": "2+2?"}, {"role": "assistant", "content": answer}], **more}


def bare_data(answer, **more):
    messages = [m | {"content": [{"type": "text", "text": m["content"]}]} for m in log(answer)["messages"]]
    return {"schema_version": 1, "turns": [{"messages": messages}], **more}


def atif(answer, **more):
    steps = [{"step_id": 1, "source": "user", "message": "2+2?"}, {"step_id": 2, "source": "agent", "message": answer}]
    return {"schema_version": "ATIF-v1.7", "agent": {"name": "a", "version": "1"}, "steps": steps, **more}


def letta(answer):
    return [{"role": "meta", "source": "a"}, *log(answer)["messages"]]


SHAPES = {
    "log": log,
    "log with a run id": lambda answer: log(answer, run_id="1"),
    "log with a run id and a time": lambda answer: log(answer, run_id="1", created_at=TIME),
    "data with a run id": lambda answer: bare_data(answer, run_id="1"),
    "ATIF": atif,
    "ATIF with an id": lambda answer: atif(answer, trajectory_id="1"),
    "Letta": letta,
}


@pytest.fixture
def client(database_url):
    with running(Settings(port=0, database_url=database_url, processing=False)) as service, Client(service.url) as it:
        it.address = service.url
        yield it


@pytest.fixture
def file(tmp_path):
    def write(records):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.jsonl"
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path

    return write


def added(client, *paths):
    done = CliRunner().invoke(import_files, [*map(str, paths), "--url", client.address], catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return int(done.stdout.split()[1])


def converted(*paths):
    done = CliRunner().invoke(convert, list(map(str, paths)), catch_exceptions=False)
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_every_run_is_kept_once(client, file, shape):
    monday, tuesday = [shape(answer) for answer in ("4", "4", planted(1), "4", planted(2))], [shape("6"), shape("6")]
    assert len({record["id"] for record in converted(file(monday), file(tuesday))}) == 7
    assert [added(client, file(runs)) for runs in (monday, tuesday, monday, monday[::-1], tuesday)] == [5, 2, 0, 0, 0]
    assert added(client, file([*monday, shape("4"), shape("7")])) == 2
    backups = [file(client.export()), file(client.export("atif")), file(converted(file(monday)))]
    assert [added(client, backup) for backup in backups] == [0, 0, 0]

    for record in list(client.export()):
        client.delete(record["id"])
    assert [added(client, path) for path in (file(monday[::-1]), file(tuesday), *backups)] == [0] * 5
    assert added(client, file([shape("8")])) == 1


def test_the_first_run_keeps_the_id_and_a_patch_or_a_reward_makes_no_other_run_of_it(client, file):
    logs = file([log("4", run_id="1", reward=0), log("4", run_id="1", reward=1)])
    added(client, logs)
    before = file(client.export())
    assert client.get(trajectory_id("1"))["reward"] == 0
    client.update(trajectory_id("1"), data={"note": "corrected"})
    between = file(client.export())
    client.update(trajectory_id("1"), data={"note": "corrected again"})
    assert [added(client, path) for path in (logs, before, between)] == [0, 0, 0]
    assert sorted(record["reward"] for record in client.export()) == [0, 1]


REWARDED = {
    "log": lambda reward: log("4", reward=reward),
    "log with a run id": lambda reward: log("4", run_id="1", reward=reward),
    "log with a run id and a time": lambda reward: log("4", run_id="1", created_at=TIME, reward=reward),
    "data with a run id": lambda reward: bare_data("4", run_id="1", reward=reward),
    "ATIF": lambda reward: atif("4", extra={"reward": reward}),
}


@pytest.mark.parametrize("rollout", REWARDED.values(), ids=REWARDED)
def test_an_equal_record_with_another_reward_is_another_rollout(client, file, rollout):
    def adds(*batches):
        return [added(client, file(map(rollout, rewards))) for rewards in batches]

    assert adds([0], [1], [None], [1], [0], [None, 1, 0]) == [1, 1, 1, 0, 0, 0]
    assert adds([0, 0, 1, 1], [1, 0, 1, 0]) == [2, 0]
    assert Counter(record["reward"] for record in client.export()) == {0: 2, 1: 2, None: 1}

    backups = []
    for reward in (0.25, 0.75):
        for record in list(client.export()):
            client.update(record["id"], reward=reward)
        backups += [file(client.export()), file(client.export("atif"))]
    assert [added(client, backup) for backup in backups] + adds([1, None, 0, 1, 0]) == [0] * 5
    for record in list(client.export()):
        client.delete(record["id"])
    assert [added(client, backup) for backup in backups] + adds([1, None, 0, 1, 0]) == [0] * 5


@pytest.mark.parametrize("rollout", REWARDED.values(), ids=REWARDED)
@pytest.mark.parametrize("is_corrected", [False, True])
def test_the_reward_of_a_run_that_was_imported_without_digests(client, file, database_url, rollout, is_corrected):
    added(client, file([rollout(0)]))
    if is_corrected:
        client.update(next(client.export())["id"], reward=0.5)
    with psycopg.connect(database_url) as connection:
        connection.execute("UPDATE otel_traj.ledger SET import_digests = NULL")
    assert [added(client, file(again)) for again in ([rollout(0)], client.export(), client.export("atif"))] == [0] * 3
    if not is_corrected:
        assert [added(client, file(map(rollout, rewards))) for rewards in ([1], [1, 0], [0, 1])] == [1, 0, 0]


def test_files_that_were_converted_apart_keep_their_runs(client, file):
    days = [file(converted(file([log(day, run_id="1", created_at=TIME)]))) for day in ("Monday", "Tuesday", "Friday")]
    assert [added(client, *days[:2]), added(client, days[2]), added(client, *days[::-1])] == [2, 1, 0]


def test_a_file_for_each_rollout_counts_but_a_copy_does_not(client, file):
    assert added(client, *(file([log("4")]) for _ in range(3))) == 3
    several, one, timed = [log("5"), log("6")], file([log("7")]), log("8", created_at=TIME)
    assert added(client, file(several), file(several), one, one, file([timed]), file([timed, log("9")])) == 5


def test_runs_that_were_imported_without_digests_are_known(client, file, database_url):
    """As schema 12 holds them: the first of each id, redacted by other rules."""
    old = [log("4"), log("Use [REDACTED:secret] there", run_id="1"), log("5", run_id="2")]
    added(client, file(old))
    client.delete(trajectory_id("2"))
    with psycopg.connect(database_url) as connection:
        connection.execute("UPDATE otel_traj.ledger SET import_digests = NULL")
    again = [log("4"), log("Use this there", run_id="1"), log("5", run_id="2")]
    assert added(client, file(again)) == 0
    assert added(client, file([*again, log("4"), log("Another", run_id="1")])) == 2


def test_the_route_keeps_runs_that_share_an_id(client):
    rollouts = [bare_data(answer, run_id="1") for answer in "445"]
    named = [{"id": "mine", "agent_id": "a", "data": {"task": task}} for task in "xxy"]
    for counts in ((5, 1), (0, 6)):
        body = {"trajectories": rollouts + named}
        answer = httpx.post(f"{client.address}/v1/trajectories/import", json=body).json()
        assert (answer["added"], answer["known"]) == counts


def test_ids_that_follow_from_content_never_change(file):
    """Or a file that is stored already would be added again."""
    call = {"id": "c", "type": "function", "function": {"name": "add", "arguments": '{"a": 2}'}}
    messages = [*log("")["messages"][:1], {"role": "assistant", "tool_calls": [call]}]
    messages += [{"role": "tool", "tool_call_id": "c", "content": "4"}, {"role": "assistant", "content": "4"}]
    runs = [{"messages": messages, "reward": 1, "model": "gpt-5", "created_at": TIME}, atif("4"), letta("4")]
    assert [record["data"]["run_id"] for run in runs for record in converted(file([run, run]))] == [
        "import-95418f71cc296db3d87c7b94998c0769",
        "import-95418f71cc296db3d87c7b94998c0769~90598556980b3489-2",
        "import-dccce541f40a1c820ee9bb5bf0358f01",
        "import-dccce541f40a1c820ee9bb5bf0358f01~64457f271cade3a8-2",
        "import-051f255e192319b1d41ca300cdfd63d8",
        "import-051f255e192319b1d41ca300cdfd63d8~64457f271cade3a8-2",
    ]
