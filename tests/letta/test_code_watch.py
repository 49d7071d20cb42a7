import socket
from contextlib import closing

import pytest

from otel_traj.client.sender import Sender
from otel_traj.follower import Follower, Place, SentLog, files_at
from otel_traj.formats.files.sources import Fault
from otel_traj.formats.importers.letta import code_store
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support.cli import started
from support.cli_in_process import error_line, otel_traj
from support.letta_code import RECORDINGS, assistant, call, converted, header, lines, result, user, wait_until_stored
from support.ports import free_port

FIRST = [header(), user(1, "One"), assistant(2, call("a")), result(3, "a", "Ü"), assistant(4, "Done")]
SECOND = [user(10, "Two"), assistant(11, "Yes")]


@pytest.fixture
def path(tmp_path):
    (tmp_path / "store/conversations/a").mkdir(parents=True)
    return tmp_path / "store/conversations/a/messages.jsonl"


@pytest.fixture
def start(plain_service, tmp_path):
    """Starts a watcher, and gives a function that polls once and counts the turns that were sent."""
    with (
        closing(Sender.to_service(plain_service.url)) as sender,
        closing(SentLog(tmp_path / "state", plain_service.url)) as ledger,
    ):

        def start(idle_s=3600):
            follower, places = Follower(sender, ledger, idle_s), [Place(code_store.FORMAT, tmp_path / "store")]
            return lambda: [
                "fault" if isinstance(item, Fault) else "turn"
                for item in follower.send(follower.changed(files_at(places)))
            ]

        yield start


def append(path, text):
    with path.open("ab") as file:
        file.write(text if isinstance(text, bytes) else lines(text).encode())


def test_each_turn_is_sent_once_wherever_the_writing_pauses(plain_service, start, path):
    poll, sent = start(), []
    written = lines(FIRST + SECOND).replace("\\u00dc", "Ü").encode()
    for index in range(len(written)):
        append(path, written[index : index + 1])
        sent += poll()
    assert sent == ["turn", "turn"]
    wait_until_stored(plain_service.url, path)


def test_restarts_and_rewrites_send_nothing_again(plain_service, start, path):
    poll = start()
    append(path, FIRST)
    assert poll() == ["turn"]
    path.write_text("")
    assert poll() == []
    append(path, [header()] + [row | {"id": "a longer id"} for row in FIRST[1:]])
    assert poll() == []
    path.write_text(lines(FIRST + SECOND))
    assert poll() == ["turn"]
    assert start()() == start(idle_s=0)() == start(idle_s=0)() == []
    wait_until_stored(plain_service.url, path)


def test_a_broken_line_is_named_once_and_an_unanswered_turn_goes_when_the_next_begins(start, path):
    poll = start()
    append(path, [*FIRST[:2], "{broken"])
    assert (poll(), poll()) == (["fault"], [])
    append(path, SECOND[:1])
    assert poll() == ["turn"]


def test_an_idle_turn_is_sent_and_then_revised_if_it_goes_on(plain_service, start, path):
    append(path, FIRST[:2])
    assert start()() == []
    assert start(idle_s=0)() == ["turn"]
    wait_until_stored(plain_service.url, path)
    append(path, FIRST[2:])
    assert start()() == ["turn"]
    wait_until_stored(plain_service.url, path)


def test_the_command_waits_for_the_store_and_for_the_service(database_url, tmp_path):
    recordings = sorted(RECORDINGS.glob("*/messages.jsonl"))
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", free_port()))
        port = reserved.getsockname()[1]
        url = f"http://127.0.0.1:{port}"
        command = ["letta", "watch", "--url", url, "--idle", "0"]
        env = {"HOME": str(tmp_path), "XDG_STATE_HOME": "", "LETTA_LOCAL_BACKEND_DIR": ""}
        assert "--store" in error_line(*command, "--once", env=env)
        with started(*command, env=env) as watcher:
            assert "No conversations" in watcher.stderr.readline()
            for recording in recordings:
                (staged := tmp_path / recording.parent.name).mkdir()
                (staged / "messages.jsonl").write_bytes(recording.read_bytes())
                staged.replace(_made(tmp_path / ".letta/lc-local-backend/conversations") / staged.name)
            assert "Watching" in watcher.stderr.readline()
            assert "Nobody answers" in watcher.stderr.readline()
            reserved.close()
            with running(Settings(port=port, database_url=database_url, processing=False)):
                printed = {watcher.stdout.readline().strip() for _ in range(5)}
                wait_until_stored(url, *recordings)
    assert printed == {document["id"] for document in converted(*recordings)[0]}
    assert otel_traj(*command, "--once", env=env).stdout == ""


def _made(folder):
    folder.mkdir(parents=True, exist_ok=True)
    return folder
