"""The hook on DSPy's own HTTP client, with a stand-in for it. `make test-frameworks` runs the real one."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from otel_traj.capture.http import dspy_transport, proxies
from otel_traj.dialects import names
from support.llm_openai import streamed

CHUNKS = streamed("Hello there").chunks
both = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


def exchange(is_async, *, chunks_read=None, error=None):
    """Returns the request's headers, the chunks that were read, and what the connection's release was told."""
    body = json.dumps({"model": "m", "stream": True, "messages": [{"role": "user", "content": "Hi"}]}).encode()
    request = SimpleNamespace(method="POST", url="http://127.0.0.1:1/v1/chat/completions", headers=[], body=body)
    read, released = [], []

    async def later():
        for chunk in CHUNKS:
            yield chunk

    def send(_):
        if error:
            raise error
        return SimpleNamespace(status=200, _chunks=later() if is_async else iter(CHUNKS), _release=released.append)

    async def send_async(request):
        return send(request)

    async def main():
        if is_async:
            response = await dspy_transport.stream_async(None, send_async, None, (request,), {})
            chunks = aiter(response._chunks)
        else:
            response = dspy_transport.stream(None, send, None, (request,), {})
            chunks = iter(response._chunks)
        while len(read) != chunks_read and (chunk := await anext(chunks, None) if is_async else next(chunks, None)):
            read.append(chunk)
        response._release(chunks_read is None)

    asyncio.run(main())
    return request.headers, read, released


@both
@pytest.mark.parametrize("chunks_read", [None, 2], ids=["whole", "closed early"])
def test_a_reply_is_recorded_as_far_as_it_is_read(captured, is_async, chunks_read):
    assert exchange(is_async, chunks_read=chunks_read) == ([], CHUNKS[:chunks_read], [chunks_read is None])
    attributes = captured.only().attributes
    assert ("Hell" if chunks_read else "Hello there") in attributes[names.OUTPUT_MESSAGES]
    assert attributes.get(names.CANCELLED, False) == bool(chunks_read)


@both
def test_an_error_reaches_the_caller_and_fails_the_call(captured, is_async):
    with pytest.raises(TimeoutError):
        exchange(is_async, error=TimeoutError())
    assert captured.only().attributes[names.ERROR_TYPE] == "TimeoutError"


def test_a_request_to_our_proxy_is_marked(captured, monkeypatch):
    monkeypatch.setenv(proxies.PROXY_VARIABLE, '{"127.0.0.1:1": ["model.invalid", 443]}')
    assert exchange(False)[0] == [(proxies.CAPTURED_HEADER, "true")]
    assert captured.only().attributes[names.SERVER_ADDRESS] == "model.invalid"
