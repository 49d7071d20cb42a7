import asyncio
import gc
import gzip
import json
import sys
import zlib

import httpx
import httpx2
import pytest

import otel_traj
from otel_traj.dialects import names
from support.llm import HANG_UP, Answer
from support.llm_openai import error, streamed

ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "stream": True}
WHOLE = ("Hello wörld", None, False)
ABANDONED = ("Hell", None, True)


@pytest.fixture(params=[httpx, httpx2], ids=["httpx", "httpx2"])
def library(request):
    return request.param


@pytest.fixture
def url(llm):
    return f"{llm.url}/v1/chat/completions"


@pytest.fixture(autouse=True)
def _spans_end_once(caplog):
    yield
    assert [record.getMessage() for record in caplog.get_records("call")] == []


def interrupted_by(*chunks):
    answer = streamed("Hello wörld")
    answer.chunks[:2] = [b"".join(answer.chunks[:2]), *chunks]
    return answer


def ending(captured):
    """The text, the error type, and whether it was cancelled. The call's run must have ended the same way."""
    attributes = captured.only().attributes
    run = captured.only("invoke_agent").attributes
    for name in (names.ERROR_TYPE, names.CANCELLED):
        assert run.get(name) == attributes.get(name)
    (message,) = json.loads(attributes[names.OUTPUT_MESSAGES])
    return message["parts"][0]["content"], attributes.get(names.ERROR_TYPE), attributes.get(names.CANCELLED, False)


def test_the_caller_gets_a_chunk_before_the_next_is_sent(llm, url, library, captured):
    answer = interrupted_by(gate := llm.gate())
    llm.script(answer)
    with library.stream("POST", url, json=ASK) as response:
        assert type(response) is library.Response
        assert isinstance(response.stream, library.SyncByteStream)
        chunks = response.iter_raw()
        first = next(chunks)
        assert captured.spans == []
        gate.set()
        assert first + b"".join(chunks) == b"".join(chunk for chunk in answer.chunks if chunk is not gate)
    assert response.elapsed.total_seconds() > 0
    assert ending(captured) == WHOLE


def test_characters_split_across_chunks(llm, url, captured):
    llm.script(Answer([bytes([byte]) for byte in b"".join(streamed("Hello wörld").chunks)]))
    httpx.post(url, json=ASK)
    assert ending(captured) == WHOLE


def test_compressed(llm, url, library, captured):
    body = b"".join(streamed("Hello wörld").chunks)
    llm.script(Answer([gzip.compress(body)], headers={"content-encoding": "gzip"}))
    with library.stream("POST", url, json=ASK) as response:
        assert response.read() == body
    assert ending(captured) == WHOLE


def test_compressed_and_closed_early(llm, url, library, captured):
    packer = zlib.compressobj(wbits=31)
    start = packer.compress(interrupted_by().chunks[0]) + packer.flush(zlib.Z_SYNC_FLUSH)
    llm.script(Answer([start, llm.gate()], headers={"content-encoding": "gzip"}))
    with library.stream("POST", url, json=ASK) as response:
        next(response.iter_bytes())
    assert ending(captured) == ABANDONED


def test_closed_early(llm, openai_client, captured):
    llm.script(interrupted_by(llm.gate()))
    with openai_client.chat.completions.create(**ASK) as stream:
        next(stream)
    assert ending(captured) == ABANDONED


def test_dropped(llm, openai_client, captured):
    llm.script(interrupted_by(llm.gate()))
    next(openai_client.chat.completions.create(**ASK))
    gc.collect()
    assert ending(captured) == ABANDONED


def test_dropped_unread(llm, url, library, captured):
    llm.script(interrupted_by(llm.gate()))
    with library.Client() as client:
        client.send(client.build_request("POST", url, json=ASK), stream=True)
        gc.collect()
        assert captured.only().attributes[names.CANCELLED] is True


def test_still_open_when_capture_stops(llm, openai_client, captured):
    llm.script(interrupted_by(gate := llm.gate()))
    stream = openai_client.chat.completions.create(**ASK)
    next(stream)
    otel_traj.uninstrument()
    gate.set()
    assert "".join(chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices) == "Hello wörld"
    assert ending(captured) == ABANDONED


def test_broken(llm, url, library, captured):
    llm.script(interrupted_by(HANG_UP))
    with pytest.raises(library.RemoteProtocolError), library.stream("POST", url, json=ASK) as response:
        response.read()
    assert ending(captured) == ("Hell", "RemoteProtocolError", False)


def test_ended_by_the_server_too_soon(llm, openai_client, captured):
    llm.script(Answer(interrupted_by().chunks[:1]))
    list(openai_client.chat.completions.create(**ASK))
    assert ending(captured) == ("Hell", "incomplete_stream", False)


def test_http_error(llm, url, library, captured):
    llm.script(error(400, "Too long."))
    with library.stream("POST", url, json=ASK) as response:
        response.read()
    assert (captured.only().attributes[names.ERROR_TYPE], captured.only().status.description) == ("400", "Too long.")


async def read_to_the_end(chunks):
    async for _ in chunks:
        pass


async def close(chunks):
    await chunks.aclose()


async def cancel(chunks):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(read_to_the_end(chunks), 0.01)


async def finish_in_another_task(chunks):
    await asyncio.create_task(read_to_the_end(chunks))


async def fail(chunks):
    with pytest.raises((httpx.RemoteProtocolError, httpx2.RemoteProtocolError)):
        await read_to_the_end(chunks)


@pytest.mark.parametrize(
    ("then", "server", "expected"),
    [
        (read_to_the_end, "goes on", WHOLE),
        (finish_in_another_task, "goes on", WHOLE),
        (close, "waits", ABANDONED),
        (cancel, "waits", ABANDONED),
        (fail, "hangs up", ("Hell", "RemoteProtocolError", False)),
    ],
)
def test_async_endings(llm, url, library, captured, then, server, expected):
    llm.script(interrupted_by({"goes on": b"", "waits": llm.gate(), "hangs up": HANG_UP}[server]))

    async def main():
        async with library.AsyncClient() as client, client.stream("POST", url, json=ASK) as response:
            chunks = response.aiter_bytes()
            await anext(chunks)
            await then(chunks)

    asyncio.run(main())
    assert ending(captured) == expected


def test_async_dropped(llm, async_openai_client, captured):
    llm.script(interrupted_by(llm.gate()))

    async def main():
        # asyncio would close the SDK's nested generators all at once, and they then collide, with or without capture.
        dropped = []
        sys.set_asyncgen_hooks(firstiter=None, finalizer=dropped.append)
        async with async_openai_client as client:
            await anext(await client.chat.completions.create(**ASK))
            gc.collect()
            while dropped:
                await dropped.pop().aclose()
                gc.collect()
            assert ending(captured) == ABANDONED

    asyncio.run(main())
    assert ending(captured) == ABANDONED


def test_async_dropped_unread(llm, url, library, captured):
    llm.script(interrupted_by(llm.gate()))

    async def main():
        async with library.AsyncClient() as client:
            await client.send(client.build_request("POST", url, json=ASK), stream=True)
            gc.collect()
            assert captured.only().attributes[names.CANCELLED] is True

    asyncio.run(main())
