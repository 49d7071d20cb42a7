import hashlib
import os
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from otel_traj.search import embedder as loading
from otel_traj.search.local_model import REPOSITORY, TOKENIZER, WEIGHTS
from support.stored_runs import EVERYTHING, ORG, found, records, searcher, store
from support.waiting import wait_for

SERVICE = """
import logging, sys, time
from otel_traj.background import Processor
from otel_traj.search.ranking import Searcher
from otel_traj.store.db.database import open_database
from otel_traj.store.records.filters import Filters

logging.basicConfig(level=logging.WARNING, format="%(name)s %(message)s")
with open_database(sys.argv[1]) as database:
    processor = Processor(database)
    processor.start()
    if sys.argv[2] == "drain":
        assert processor.drain(90)
    result = Searcher(database, processor.model).search("flight", Filters("default"), limit=1)
    print(result.mode, len(result.results), result.notice, flush=True)
    sys.stdin.read()
    processor.stop()
"""


@pytest.fixture
def model_files(embedder):
    from huggingface_hub import try_to_load_from_cache

    return {name: try_to_load_from_cache(REPOSITORY, name) for name in (TOKENIZER, WEIGHTS)}


@pytest.fixture
def hub(model_files, tmp_path, database_url):
    """A stand-in for the model hub, and a way to run a service with an empty cache against it."""
    hub = SimpleNamespace(requests=[], status=200, answering=threading.Event())
    hub.answering.set()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            hub.requests.append(self.path)
            hub.answering.wait()
            file = model_files.get(self.path.partition("/resolve/")[2].partition("/")[2])
            body = Path(file).read_bytes() if file and hub.status == 200 else b""
            self.send_response(hub.status if file else 404)
            self.send_header("Content-Length", str(len(body)))
            if body:
                self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
                self.send_header("X-Repo-Commit", "a" * 40)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        def do_HEAD(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        env |= {"no_proxy": "127.0.0.1"}
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        hub.serve = lambda mode: subprocess.Popen(
            [sys.executable, "-c", SERVICE, database_url, mode], env=env, text=True, **pipes
        )
        yield hub
        hub.answering.set()
        server.shutdown()


def test_a_refused_download_is_one_line_and_a_later_start_catches_up(database, hub):
    run = store(database, "Cancel my flight")
    hub.status = 403
    out, err = hub.serve("drain").communicate()
    assert out.startswith("words 1 Matched by words")
    [line] = err.splitlines()
    assert "OTEL_TRAJ_EMBEDDING_MODEL_DIR" in line

    hub.status = 200
    assert hub.serve("drain").communicate() == ("semantic 1 None\n", "")
    assert records(database).get(ORG, run).processing.state == "done"
    assert all("/resolve/" in path for path in hub.requests)

    hub.requests.clear()
    assert hub.serve("at once").communicate() == ("semantic 1 None\n", "")
    assert hub.requests == []


def test_a_damaged_cache_is_downloaded_again(database, hub, tmp_path):
    store(database, "Cancel my flight")
    hub.serve("drain").communicate()
    [weights] = tmp_path.rglob("model_quantized.onnx")
    weights.write_bytes(b"damaged")
    store(database, "Book a flight")
    service = hub.serve("at once")

    def is_replaced():
        with suppress(FileNotFoundError):
            return weights.stat().st_size > 100

    wait_for(is_replaced)
    service.communicate()
    assert hub.serve("drain").communicate() == ("semantic 1 None\n", "")


def test_a_stalled_download_holds_up_neither_summaries_nor_search_nor_exit(database, hub):
    run = store(database, "Cancel my flight")
    hub.answering.clear()
    service = hub.serve("at once")
    wait_for(lambda: hub.requests and records(database).get(ORG, run).searchable_summary)
    out, _ = service.communicate()
    assert out == "words 1 Matched by words, not by meaning. The embedding model is still being downloaded.\n"
    assert service.returncode == 0


def test_embeddings_catch_up_without_a_restart(database, make_processor, model_files, no_model, monkeypatch, caplog):
    monkeypatch.setattr(loading, "FIRST_RETRY_S", 0.01)
    run = store(database, "Cancel my flight")
    processor = make_processor()
    processor.start()
    assert processor.drain(60)
    record = records(database).get(ORG, run)
    assert (record.processing.state, record.searchable_summary) == (
        "pending",
        "Request: Cancel my flight. Answer: Done.",
    )
    result = searcher(processor).search("flights", EVERYTHING, limit=3)
    assert (result.mode, [hit.similarity for hit in result.results]) == ("words", [1.0])
    assert str(no_model) in result.notice
    assert found(processor, "call off the plane trip") == []

    for name, source in model_files.items():
        (no_model / Path(name).name).symlink_to(source)
    wait_for(lambda: records(database).get(ORG, run).processing.state == "done")
    assert found(processor, "call off the plane trip") == [run]
    assert caplog.text.count("Search uses words alone") == 1
