"""Images, sounds and files are kept once, come back whole, and go with the last run that holds them."""

import base64
import hashlib
import json
import random
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from otel_traj import pipeline
from otel_traj.assembly.erasure import Subject
from otel_traj.background.assembly import Assembler
from otel_traj.document import Media, Trajectory, messages
from otel_traj.document.scores import RewardRange
from otel_traj.errors import NotFoundError
from otel_traj.formats.exporters.exporting import Export
from otel_traj.formats.exporters.registry import Options
from otel_traj.formats.importers.chat_logs import read_log
from otel_traj.otlp import read_protobuf_traces
from otel_traj.redaction import Redactor
from otel_traj.store import histories
from otel_traj.store.erasure.deletion import Eraser, RetentionRules, prune
from otel_traj.store.ingest import staging
from otel_traj.store.records.filters import Filters
from otel_traj.store.records.imports import import_records
from support.spans import assistant, call, documents, otlp, result, user
from support.tables import texts_by_table

SECRET = "AKIA" + "J4QZ7XW2MB5NC6TD"


def b64(content):
    return base64.b64encode(content).decode()


def image(seed, size=20_000):
    return b64(b"\x89PNG\r\n\x1a\n" + random.Random(seed).randbytes(size))


def blob(data, **more):
    return {"type": "blob", "modality": "image", "mime_type": "image/png", "content": data, **more}


def posted(*parts):
    return {"turns": [{"messages": [{"role": "user", "content": list(parts)}]}]}


def media(**fields):
    return {"type": "media", "modality": "image", **fields}


def parts_of(data):
    return [part for turn in data["turns"] for message in turn["messages"] for part in message["content"]]


def browse(tracing, shots, user_id="ann"):
    """The spans of a run that is shown its first image, and gets the others from a tool."""
    first, history = len(tracing.spans), [{"role": "user", "parts": [*user("Book it")["parts"], blob(shots[0])]}]
    with tracing.agent(**{"user.id": user_id}):
        for number, shot in enumerate(shots[1:]):
            tracing.chat(history, asks := assistant(None, call(f"c{number}", "click", x=number)))
            history += asks, result(f"c{number}", [blob(shot)])
        tracing.chat(history, assistant("Booked."))
    return tracing.spans[first:]


def copies(store, shots):
    everything = "".join(texts_by_table(store.database).values())
    return [everything.count(shot) for shot in shots]


def exported(to, records):
    return b"".join(piece for _, piece in Export(Options(to)).pieces(records)).decode()


def test_a_file_is_stored_once_comes_back_and_goes_with_its_last_run(store, tracing):
    shots = [image(0), image(1, 5000), image(2), image(3)]
    first, second = browse(tracing, shots[:3]), browse(tracing, [shots[1], shots[3], shots[1]], "bob")
    for span in [*first, *second]:
        store.stage([span])
    assert store.assembler.drain(60)
    [ann], [bob] = documents(first), documents(second)
    assert [store.get(run["id"])["data"] for run in (ann, bob)] == [ann["data"], bob["data"]]
    assert {turn["fidelity"] for turn in ann["data"]["turns"]} == {"exact"}
    assert copies(store, shots) == [1, 1, 1, 1]

    runs = store.records.newest(Filters("default"), limit=2, include_data=None)
    listed = [part for run in runs for part in parts_of(run.data) if part["type"] == "media"]
    assert [sorted(part) for part in listed] == [["mime_type", "modality", "sha256", "size_bytes", "type"]] * 6
    for to in ("trajectory", "chat", "atif", "otlp"):
        text = exported(to, store.records.every(Filters("default"), 1))
        assert all(shot in text for shot in shots), to

    Eraser(store.database, "default").by_subject(Subject("user_id", "ann"))
    assert copies(store, shots) == [0, 1, 0, 1]
    assert store.get(bob["id"])["data"] == bob["data"]
    assert sum(prune(store.database, Filters("default"), RetentionRules(keep=0))) == 1
    assert store.count("histories") == 0


def test_files_outlive_staging_only_in_a_run(store, tracing):
    shots = [image(0), image(1)]
    store.assembler = Assembler(store.database, reward_range=RewardRange(), revision_window_s=0)
    store.send(browse(tracing, shots[:1]))
    store.stage(browse(tracing, shots[1:]))
    with store.database.transaction() as connection:
        connection.execute("UPDATE otel_traj.traces SET due_at = NULL, expires_at = now() - interval '1 day'")
        assert staging.expire(connection, 10) == 2
    histories.delete_unused(store.database)
    assert copies(store, shots) == [1, 0]


def test_a_hash_gets_nobody_the_bytes(store, tracing):
    shot = image(0)
    held = store.records.create("default", "a", posted(media(data=shot)))
    [part] = parts_of(held.data)
    named = {"size_bytes": part["size_bytes"], "sha256": hashlib.sha256(base64.b64decode(shot)).hexdigest()}
    assert part == media(data=shot, **named)

    guesses = [media(**named), media(data=f"#{named['sha256'][:32]}#", **named)]
    others = [store.records.create("default", "a", posted(guess)).id for guess in guesses]
    tracing.chat([{"role": "user", "parts": [blob("", **named)]}], assistant("Seen."))
    store.send(tracing.spans)
    for run_id in {*others, *(run["id"] for run in store.all())} - {held.id}:
        assert shot not in json.dumps(store.get(run_id))
        with pytest.raises(NotFoundError):
            store.records.file("default", run_id, named["sha256"])
    with pytest.raises(NotFoundError):
        store.records.file("other", held.id, named["sha256"])

    # Another file under that hash replaces nothing, and another organisation has its own copy.
    store.records.create("default", "a", posted(media(data=image(1), **named)))
    store.records.create("other", "a", held.data)
    assert (store.get(held.id)["data"], copies(store, [shot])) == (held.data, [2])


def test_a_patch_deletes_the_files_that_it_drops(store):
    shots = [image(0), image(1)]
    run = store.records.create("default", "a", posted(*(media(data=shot) for shot in shots)))
    kept, _ = parts_of(store.only()["data"])
    assert [part["data"] for part in parts_of(store.records.update("default", run.id, data=posted(kept)).data)] == [
        shots[0]
    ]
    assert copies(store, shots) == [1, 0]


def test_a_shared_file_is_safe_while_others_write_and_delete(store, tracing):
    shots = [image(0), image(1)]

    def work(numbered):
        number, spans = numbered
        [record] = documents(spans)
        if number % 2:
            store.send(spans)
        else:
            import_records(store.database, "default", [msgspec.convert(record, Trajectory)], RewardRange(), Redactor())
        assert store.get(record["id"])["data"] == record["data"]
        store.records.delete("default", record["id"])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, enumerate([browse(tracing, shots) for _ in range(16)])))
    assert store.assembler.drain(60)
    histories.delete_unused(store.database)
    assert store.count("histories") == 0


def test_size_and_hash_remain_beyond_the_limit_and_with_the_switch(tracing, monkeypatch):
    spans = browse(tracing, [image(0, 100), image(1)])

    def converted():
        [run] = msgspec.to_builtins(pipeline.convert([read_protobuf_traces(otlp(spans))]))
        files = [part for part in parts_of(run["data"]) if part["type"] == "media"]
        assert [(part["size_bytes"], len(part["sha256"])) for part in files] == [(108, 64), (20_008, 64)]
        return ["data" in part for part in files], [turn["fidelity"] for turn in run["data"]["turns"]]

    monkeypatch.setattr(messages, "MAX_MEDIA_BYTES", 20_007)
    assert converted() == ([True, False], ["exact", "altered"])
    monkeypatch.setenv("OTEL_TRAJ_DROP_MEDIA", "true")
    monkeypatch.setenv("OTEL_TRAJ_REDACT", "off")
    assert converted() == ([False, False], ["altered", "altered"])


@pytest.mark.parametrize(
    "shape", [lambda url: {"type": "image_url", "image_url": {"url": url}}, lambda url: json.dumps([f"![]({url})"])]
)
def test_the_switch_drops_a_data_uri_in_posted_data_of_any_shape(shape):
    given = {"log": [shape(f"data:image/png;base64,{image(0)}")]}
    assert Redactor().data(given) == given
    assert Redactor().without_media().data(given) == {"log": [shape("data:image/png;base64,[REDACTED:media]")]}


def test_each_spelling_of_a_file_is_one_file():
    shot = image(0)
    spellings = [shot, shot.replace("+", "-").replace("/", "_").rstrip("="), base64.encodebytes(base64.b64decode(shot))]
    found = {Media.from_base64("image", None, each if isinstance(each, str) else each.decode()) for each in spellings}
    assert [each.data for each in found] == [shot]


@pytest.mark.parametrize("padding", [0, 9000])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "latin-1"])
def test_a_text_file_with_a_secret_is_left_out_and_base64_is_never_changed(encoding, padding):
    leaky = b64(f"caf\xe9 {'x ' * padding} key {SECRET}".encode(encoding))
    clean, shot = b64(f"caf\xe9 {'x ' * padding}".encode(encoding)), image(0)
    redactor = Redactor(patterns=(shot[100:108].replace("+", r"\+"),))
    shapes = [
        lambda data: media(data=data),
        lambda data: media(uri=f"data:text/plain;base64,{data}"),
        lambda data: blob(data),
        lambda data: {"type": "other", "kind": "fetch", "value": {"source": {"type": "base64", "data": data}}},
    ]
    for shape in shapes:
        assert leaky not in json.dumps(Redactor().data(posted(shape(leaky))))
        given = posted(shape(clean), shape(shot))
        assert redactor.data(given) == given


def test_the_id_of_a_log_with_an_image_is_the_one_that_is_stored():
    shown = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image(0)}"}}
    fetched = {"type": "web_fetch_tool_result", "content": {"source": {"type": "base64", "data": image(1)}}}
    said = [{"type": "tool_use", "id": "c", "name": "see", "input": {}}, fetched]
    logs = [
        [{"role": "user", "content": [shown]}, {"role": "assistant", "content": "A cat."}],
        [{"role": "user", "content": "Fetch"}, {"role": "assistant", "content": said}],
    ]
    records = [read_log({"messages": log}) for log in logs]
    assert [image(number) in json.dumps(record.data) for number, record in enumerate(records)] == [True, True]
    assert [record.data["run_id"] for record in records] == [
        "import-048cc7f3e7a14fd9091eaab90d1ac3a5",
        "import-89f3fe7e37ca995f0c8f82499d550044",
    ]
