"""A run's files through the service: on its page, as downloads, and in an import too large for one request."""

import base64
import json
import random
import struct
import zlib

from playwright.sync_api import expect

from otel_traj.client import batches
from otel_traj.formats.files import sources
from support import cli_in_process
from support.spans import assistant, call, documents, result, user
from support.tables import tables_holding

SVG = b'<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)">' + b" " * 5000 + b"</svg>"


def png(width):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rng = random.Random(width)
    rows = zlib.compress(b"".join(b"\0" + rng.randbytes(width) for _ in range(width)))
    header = struct.pack(">IIBBBBB", width, width, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def blob(content, mime_type):
    return {"type": "blob", "modality": "image", "mime_type": mime_type, "content": base64.b64encode(content).decode()}


def record_run(tracing, *parts):
    asked = {"role": "user", "parts": [*user("Look")["parts"], *parts]}
    with tracing.agent():
        tracing.chat([asked], asks := assistant(None, call("c", "screenshot")))
        tracing.chat([asked, asks, result("c", [blob(png(90), "image/png")])], assistant("Done."))
    return tracing.spans


def test_only_bytes_of_a_raster_image_are_shown(shelf, tracing, page):
    remote = {"type": "uri", "modality": "image", "uri": f"{shelf.service.url}/remote.png"}
    parts = blob(png(8), "image/png"), blob(png(100), "text/html"), blob(SVG, "image/png"), remote
    run_id, asked = shelf.send(record_run(tracing, *parts)), []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(shelf.url(run_id))

    images = page.locator("#conversation img")
    expect(images).to_have_count(3)
    for image, width in zip(images.all(), (8, 100, 90), strict=True):
        image.scroll_into_view_if_needed()
        expect(image).to_have_js_property("naturalWidth", width)
    assert remote["uri"] not in asked
    assert shelf.http.get(images.nth(1).get_attribute("src")).headers["content-type"] == "image/png"

    link = page.locator("#conversation a[download]").get_attribute("href")
    download = shelf.http.get(link)
    assert (download.content, download.headers["content-type"]) == (SVG, "application/octet-stream")
    assert download.headers["content-disposition"].endswith('.bin"')
    assert "sandbox" in download.headers["content-security-policy"]
    assert shelf.http.get(link.replace(run_id, shelf.add({}))).status_code == 404
    assert parts[1]["content"] in shelf.http.get(shelf.url(run_id, "/download?to=chat")).text


def test_a_large_record_is_imported_with_its_files_sent_ahead(shelf, tracing, tmp_path, monkeypatch):
    [record] = documents(record_run(tracing, blob(png(8), "image/png"), blob(png(100), "image/png")))
    leaky = base64.b64encode(b"x " * 3000 + b"AKIA" + b"J4QZ7XW2MB5NC6TD").decode()
    with_secret = json.loads(json.dumps(record)) | {"id": "leaky"}
    with_secret["data"]["turns"][0]["messages"][0]["content"][2]["data"] = leaky
    (path := tmp_path / "runs.jsonl").write_text(f"{json.dumps(record)}\n{json.dumps(with_secret)}\n")
    monkeypatch.setattr(batches, "_WHOLE_RECORD_BYTES", 1000)
    monkeypatch.setattr(sources, "_PIECE_BYTES", 5000)
    monkeypatch.setattr(sources, "_MAX_HEAD_BYTES", 5000)
    for _ in range(2):
        cli_in_process.otel_traj("import", str(path), env={"OTEL_TRAJ_URL": shelf.service.url})

    assert len(shelf.http.get("/v1/trajectories/").json()) == 2
    assert shelf.http.get(f"/v1/trajectories/{record['id']}").json()["data"] == record["data"]
    turn = shelf.http.get("/v1/trajectories/leaky").json()["data"]["turns"][0]
    assert (turn["fidelity"], "data" in turn["messages"][0]["content"][2]) == ("altered", False)
    assert not tables_holding(shelf.records.database, leaky)
    for run_id in (record["id"], "leaky"):
        shelf.http.delete(f"/v1/trajectories/{run_id}").raise_for_status()
    assert not tables_holding(shelf.records.database, blob(png(90), "")["content"])


def test_a_record_whose_upload_is_gone_is_refused_until_its_files_are_sent_again(shelf, tracing):
    [record] = documents(record_run(tracing, blob(png(100), "image/png")))
    whole, upload_id = json.loads(json.dumps(record["data"])), "a" * 32
    file = record["data"]["turns"][0]["messages"][0]["content"][1]
    upload = {"upload_id": upload_id, "files": [file["data"]]}

    def post(path, body):
        return shelf.http.post(f"/v1/trajectories/{path}", json=body).json()

    [file["data"]] = post("import/files", upload)["placeholders"]
    post("import", {"trajectories": [], "upload_id": upload_id})
    late = post("import", {"trajectories": [record], "upload_id": upload_id})
    assert late["added"] == 0
    assert "import it again" in late["refused"][0]["reason"]

    post("import/files", upload)
    assert post("import", {"trajectories": [record], "upload_id": upload_id})["added"] == 1
    assert shelf.http.get(f"/v1/trajectories/{record['id']}").json()["data"] == whole
