import asyncio
import gc
import json
import sys

import aiohttp
import httpx
import pytest

import otel_traj
from otel_traj.capture import guard
from otel_traj.dialects import names
from support.canned import refusing_url
from support.llm import HANG_UP, Answer, in_fragments
from support.llm_loop import document
from support.llm_openai import error, reply, streamed

PATH = "/chat/completions"
BODY = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


def ask(url, use, session_options=None, **options):
    async def main():
        async with aiohttp.ClientSession(url, **session_options or {}) as session:
            return await use(await session.post(PATH, **options or {"json": BODY}))

    return asyncio.run(main())


async def joined(pieces):
    return b"".join([piece[0] if isinstance(piece, tuple) else piece async for piece in pieces])


READERS = {
    "read": lambda response: response.read(),
    "lines": lambda response: joined(response.content),
    "any": lambda response: joined(response.content.iter_any()),
    "sized": lambda response: joined(response.content.iter_chunked(5)),
    "chunks": lambda response: joined(response.content.iter_chunks()),
}


@pytest.mark.parametrize("reader", READERS)
def test_every_way_of_reading_gets_the_bytes_and_records_the_reply(llm, captured, reader):
    answer = streamed("It is 晴れ")
    llm.script(in_fragments(answer, gzipped=True))
    assert ask(llm.url, READERS[reader], data=json.dumps(BODY)) == b"".join(answer.chunks)
    data = document(captured)
    assert [message.text for message in data.turns[0].messages] == ["Hi", "It is 晴れ"]
    assert (data.metadata.status, data.metadata.total_tokens) == ("completed", 18)


def test_a_session_that_does_not_decompress_is_recorded(llm, captured):
    """aiobotocore's is one."""
    llm.script(in_fragments(streamed("Hello"), gzipped=True))
    assert ask(llm.url, READERS["read"], {"auto_decompress": False}).startswith(b"\x1f\x8b")
    assert document(captured).turns[0].messages[-1].text == "Hello"


@pytest.mark.parametrize("ending", ["release", "close", "drop", "cancel", "hang up"])
def test_a_stream_that_stops_early_ends_once_with_the_text_so_far(llm, captured, ending):
    gate = llm.gate()
    llm.script(Answer([b"".join(streamed("Hello there").chunks[:2]), gate, HANG_UP]))

    async def use(response):
        assert isinstance(response.content, aiohttp.StreamReader)
        while b"Hell" not in await response.content.readline():
            pass
        if ending == "cancel":
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(response.read(), 0.01)
        elif ending == "hang up":
            gate.set()
            with pytest.raises(aiohttp.ClientPayloadError):
                await response.read()
        elif ending != "drop":
            getattr(response, ending)()
        assert len(captured.named("chat")) == (ending != "drop")

    ask(llm.url, use)
    gc.collect()
    attributes = captured.only("chat").attributes
    assert "Hell" in attributes[names.OUTPUT_MESSAGES]
    found = (attributes.get(names.ERROR_TYPE), attributes.get(names.CANCELLED))
    assert found == (("ClientPayloadError", None) if ending == "hang up" else (None, True))


def test_failures_reach_the_caller_and_the_span(llm, captured):
    llm.default = error(400, "No.")
    assert b"No." in ask(llm.url, READERS["read"])
    with pytest.raises(aiohttp.ClientResponseError):
        ask(llm.url, READERS["read"], {"raise_for_status": True})
    with refusing_url() as url, pytest.raises(aiohttp.ClientConnectorError):
        ask(url, READERS["read"])
    assert [span.attributes[names.ERROR_TYPE] for span in captured.seen] == ["400", "400", "ClientConnectorError"]
    assert captured.seen[0].status.description == "No."


def test_aiohttp_as_the_transport_of_httpx_is_one_call(llm, captured):
    class Transport(httpx.AsyncBaseTransport):
        async def handle_async_request(self, request):
            async with aiohttp.request("POST", str(request.url), data=request.content) as response:
                return httpx.Response(200, content=await response.read())

    llm.script(reply("Hello"))
    asyncio.run(httpx.AsyncClient(transport=Transport()).post(llm.url + PATH, json=BODY))
    assert "Hello" in captured.only().attributes[names.OUTPUT_MESSAGES]


def test_other_bodies_are_left_alone_and_the_patch_comes_off(llm, captured):
    async def reader_type(response):
        await response.read()
        return type(response.content)

    assert ask(llm.url, reader_type, data={"form": "field"}) is aiohttp.StreamReader
    otel_traj.uninstrument()
    assert captured.spans == []
    assert not hasattr(aiohttp.ClientSession._request, "__wrapped__")


def test_a_private_name_that_moves_costs_a_warning_and_not_the_request(monkeypatch, caplog, captured, llm):
    build_url = aiohttp.ClientSession._build_url

    def hidden_from_us(session, url):
        if sys._getframe(1).f_globals["__name__"].startswith("otel_traj"):
            raise AttributeError("_build_url")
        return build_url(session, url)

    monkeypatch.setattr(aiohttp.ClientSession, "_build_url", hidden_from_us)
    llm.default = reply("Hello.")
    with guard.strict(False):
        assert b"Hello." in ask(llm.url, READERS["read"])
    assert (captured.spans, "otel-traj failed while reading a request" in caplog.text) == ([], True)
