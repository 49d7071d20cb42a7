import gc
import gzip
import io
import json
import pickle

import pytest
import requests
import urllib3

import otel_traj
from otel_traj.dialects import names
from support.canned import refusing_url
from support.llm import HANG_UP, Answer, in_fragments
from support.llm_loop import document, ways
from support.llm_openai import error, reply, streamed

PATH = "/v1/chat/completions"
BODY = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


def opened(url, **options):
    return urllib3.request("POST", url, json=BODY, preload_content=False, **options)


def stream(url):
    return requests.post(url, json=BODY, stream=True)


def through_text_wrapper(url):
    response = opened(url)
    response.auto_close = False
    return io.TextIOWrapper(response, "utf-8").read().encode()


def in_reads(read, size):
    return b"".join(iter(lambda: read(size), b""))


def undecoded(body):
    return gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body


READERS = {
    "requests": lambda url: requests.post(url, json=BODY).content,
    "requests text": lambda url: requests.post(url, data=json.dumps(BODY)).content,
    "requests content": lambda url: stream(url).content,
    "requests pieces": lambda url: b"".join(stream(url).iter_content(5)),
    "requests raw": lambda url: undecoded(stream(url).raw.read()),
    "preloaded": lambda url: urllib3.request("POST", url, json=BODY).data,
    "preloaded raw": lambda url: undecoded(urllib3.request("POST", url, json=BODY, decode_content=False).data),
    "pool": lambda url: urllib3.connection_from_url(url).urlopen("POST", f"{PATH}?a=b", json.dumps(BODY)).data,
    "data": lambda url: opened(url).data,
    "lines": lambda url: b"".join(opened(url)),
    "read": lambda url: in_reads(opened(url).read, 5),
    "read1": lambda url: in_reads(opened(url).read1, 5),
    "raw stream": lambda url: undecoded(b"".join(opened(url).stream(5, decode_content=False))),
    "file": through_text_wrapper,
}


@ways
def test_every_way_of_reading_gets_the_bytes_and_records_the_reply(llm, captured, gzipped):
    answer = streamed("It is 晴れ")
    llm.default = in_fragments(answer, 50, gzipped=gzipped)
    for number, (name, read) in enumerate(READERS.items(), 1):
        assert read(llm.url + PATH) == b"".join(answer.chunks), name
        spans = captured.named("chat")
        attributes = spans[-1].attributes
        assert len(spans) == number, name
        assert json.loads(attributes[names.OUTPUT_MESSAGES])[0]["parts"][0]["content"] == "It is 晴れ", name
        assert not {names.ERROR_TYPE, names.CANCELLED} & set(attributes), name
        assert f"http://{attributes[names.SERVER_ADDRESS]}:{attributes[names.SERVER_PORT]}" == llm.url


@pytest.mark.parametrize("ending", ["close", "drop", "hang up", "timeout"])
def test_a_stream_that_stops_early_ends_once_with_the_text_so_far(llm, captured, ending):
    gate = llm.gate()
    llm.script(Answer([b"".join(streamed("Hello there").chunks[:2]), gate, HANG_UP]))
    response = requests.post(llm.url + PATH, json=BODY, stream=True)
    assert type(response.raw) is urllib3.HTTPResponse
    chunks = response.iter_content(None)
    assert b"Hell" in next(chunks)
    if ending == "close":
        response.close()
    elif ending == "drop":
        del response, chunks
    else:
        gate.set() if ending == "hang up" else response.raw.connection.sock.settimeout(0.01)
        with pytest.raises(requests.RequestException):
            next(chunks)
    attributes = captured.only("chat").attributes
    assert "Hell" in attributes[names.OUTPUT_MESSAGES]
    failure = {"hang up": "ProtocolError", "timeout": "ReadTimeoutError"}.get(ending)
    assert (attributes.get(names.ERROR_TYPE), attributes.get(names.CANCELLED)) == (failure, None if failure else True)


def test_a_response_that_is_never_read_ends_when_it_is_dropped(llm, captured):
    llm.script(reply("Hello"))
    stream(llm.url + PATH)
    gc.collect()
    assert captured.only("chat").attributes[names.CANCELLED]


def test_failures_reach_the_caller_and_the_span(llm, captured):
    llm.default = error(400, "No.")
    assert "No." in requests.post(llm.url + PATH, json=BODY).text
    with pytest.raises(requests.HTTPError):
        requests.post(llm.url + PATH, json=BODY, hooks={"response": lambda response, **_: response.raise_for_status()})
    with refusing_url() as url, pytest.raises(requests.ConnectionError):
        requests.post(url + PATH + "?key=hidden", json=BODY)
    spans = captured.named("chat")
    assert [span.attributes[names.ERROR_TYPE] for span in spans] == ["400", "400", "ConnectionError"]
    assert spans[0].status.description == "No."
    assert "hidden" not in "".join(span.to_json() for span in captured.spans)


@pytest.mark.parametrize("client", ["requests", "urllib3"])
def test_the_librarys_own_redirects_and_retries_are_one_call(llm, captured, client):
    llm.script(Answer([], 307, {"location": "/moved" + PATH}), error(503, "Busy."), reply("Hello"))
    retry = urllib3.Retry(3, status_forcelist=[503], allowed_methods=None)
    with requests.Session() as session:
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
        if client == "requests":
            assert "Hello" in pickle.loads(pickle.dumps(session.post(llm.url + PATH, json=BODY))).text
        else:
            assert b"Hello" in urllib3.request("POST", llm.url + PATH, json=BODY, retries=retry).data
    data = document(captured)
    assert (len(llm.requests), len(captured.named("chat")), data.metadata.status) == (3, 1, "completed")


def test_a_call_through_a_proxy_names_the_provider(llm, captured):
    llm.script(reply("Hello"))
    pool = urllib3.connection_from_url(llm.url)
    pool.urlopen("POST", "http://model.example" + PATH, json.dumps(BODY), assert_same_host=False)
    assert captured.only("chat").attributes[names.SERVER_ADDRESS] == "model.example"


def test_other_requests_are_left_alone_and_the_patches_come_off(llm, captured):
    llm.default = streamed("Hello")
    requests.get(llm.url + PATH)
    requests.post(llm.url + "/orders", json=BODY)
    requests.post(llm.url + PATH, data=io.BytesIO(json.dumps(BODY).encode()))
    assert llm.requests[-1].json == BODY
    with pytest.raises(urllib3.exceptions.LocationParseError):
        urllib3.request("POST", "http://127.0.0.1:port" + PATH, json=BODY)
    otel_traj.uninstrument()
    assert captured.spans == []
    for method in (requests.Session.send, urllib3.PoolManager.urlopen, urllib3.HTTPResponse.read):
        assert not hasattr(method, "__wrapped__")
