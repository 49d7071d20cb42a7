"""A web handler opens a run and returns a stream, whose body works after the block has ended."""

import asyncio
import contextlib
import gc
import io
import itertools
import sys
import time
import types
from wsgiref.util import setup_testing_defaults

import django.conf
import flask
import flask.views
import pytest
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.wsgi import WSGIHandler
from django.http import FileResponse, StreamingHttpResponse
from django.test import override_settings
from django.urls import path
from fastapi import FastAPI
from sse_starlette import EventSourceResponse
from starlette.responses import StreamingResponse

import otel_traj
from otel_traj.capture.runs import inference
from otel_traj.capture.scope import scope_now
from otel_traj.dialects import names
from support.agent_loop import Conversation, documents, two_tools_then_done
from support.waiting import wait_for

if not django.conf.settings.configured:
    django.conf.settings.configure(ALLOWED_HOSTS=["*"], SECRET_KEY="test", LOGGING_CONFIG=None)


def get_wsgi(app, chunks):
    setup_testing_defaults(environ := {})
    body = app(environ, lambda *args: None)
    try:
        received = []
        for chunk in itertools.islice(body, chunks):
            assert scope_now().block is None
            received.append(chunk)
        return received
    finally:
        body.close()


def get_asgi(app, chunks):
    """The client leaves after that many chunks, while the server is sending."""

    async def main():
        received, gone = [], asyncio.Event()
        requests = [{"type": "http.request", "body": b""}]

        async def receive():
            if requests:
                return requests.pop()
            await gone.wait()
            return {"type": "http.disconnect"}

        async def send(message):
            if message.get("body"):
                received.append(message["body"])
            if len(received) == chunks and not gone.is_set():
                gone.set()
                await asyncio.Event().wait()

        await app({"type": "http", "method": "GET", "path": "/", "query_string": b"", "headers": []}, receive, send)
        return received

    return asyncio.run(main())


def fastapi_with(response_class, middleware=False):
    def get(body, run, chunks):
        app = FastAPI()
        if middleware:

            @app.middleware("http")
            async def in_run(request, call_next):
                with run:
                    return await call_next(request)

            app.get("/")(lambda: response_class(content=body()))
        else:

            @app.get("/")
            async def view():
                async with run:
                    return response_class(body())

        return get_asgi(app, chunks)

    return get


def flask_with(respond, decorated=False):
    def get(body, run, chunks):
        def view():
            with run:
                return respond(body())

        app = flask.Flask("shop")
        app.get("/")(run(lambda: respond(body())) if decorated else view)
        return get_wsgi(app, chunks)

    return get


def django_with(handler, client):
    def get(body, run, chunks):
        def view(request):
            with run:
                return StreamingHttpResponse(body())

        urls = types.ModuleType("urls")
        urls.urlpatterns = [path("", view)]
        with override_settings(ROOT_URLCONF=urls):
            return client(handler(), chunks)

    return get


# Each with whether its body is async.
SERVERS = {
    "fastapi": (fastapi_with(StreamingResponse), True),
    "fastapi sync": (fastapi_with(StreamingResponse), False),
    "fastapi middleware": (fastapi_with(StreamingResponse, middleware=True), True),
    "sse": (fastapi_with(EventSourceResponse), True),
    "flask": (flask_with(flask.Response), False),
    "flask with context": (flask_with(lambda body: flask.Response(flask.stream_with_context(body))), False),
    "flask generator": (flask_with(lambda body: body), False),
    "flask tuple": (flask_with(lambda body: (flask.stream_with_context(body), {"x-kind": "chat"})), False),
    "flask decorated": (flask_with(lambda body: body, decorated=True), False),
    "django": (django_with(WSGIHandler, get_wsgi), False),
    "django async": (django_with(ASGIHandler, get_asgi), True),
}


@pytest.fixture(params=SERVERS)
def serve(request, llm, openai_client):
    """Requests a stream of an agent's steps. `serve.users` are those that recall would keep to."""
    get, is_async = SERVERS[request.param]
    llm.default = two_tools_then_done("c")

    def serve(chunks=None, error=None, **labels):
        def steps():
            conversation, look = Conversation(), otel_traj.tool(lambda: "seen", name="look")
            try:
                while conversation.step(openai_client, look):
                    serve.users.append(scope_now().user_id)
                    yield "step"
                if error:
                    raise error
                yield "done"
            finally:
                serve.finished_ns = time.time_ns()

        async def async_steps():
            for chunk in steps():
                yield chunk
                await asyncio.sleep(0)

        run = otel_traj.run(agent_id="support", user_id="ann", conversation_id="c1", **labels)
        return get(async_steps if is_async else steps, run, chunks)

    serve.users = []
    return serve


def test_the_body_belongs_to_the_run(captured, serve):
    assert len(serve()) == 3
    [data] = documents(captured)
    metadata = data.metadata
    assert (metadata.run_type, metadata.status, metadata.user_id) == ("explicit", "completed", "ann")
    assert [[ran.inferred for ran in turn.tool_runs] for turn in data.turns] == [[False], [False], []]
    assert captured.only("invoke_agent").end_time >= serve.finished_ns


def test_the_body_keeps_an_opt_out_and_its_user(captured, serve):
    assert len(serve(capture=False)) == 3
    assert (captured.named("chat") + captured.named("execute_tool"), serve.users) == ([], ["ann", "ann"])


def test_an_error_in_the_body_fails_the_run_and_reaches_the_server(captured, serve):
    with pytest.raises((LookupError, ExceptionGroup)):
        serve(error=LookupError("No parcel."))
    [data] = documents(captured)
    assert (data.metadata.status, data.metadata.error.message) == ("failed", "No parcel.")


# That middleware does not listen for a disconnect while it sends.
@pytest.mark.parametrize("serve", [name for name in SERVERS if name != "fastapi middleware"], indirect=True)
def test_a_client_that_leaves_cancels_the_run(captured, serve):
    gc.disable()
    try:
        serve(chunks=1)
    finally:
        gc.enable()
    assert [data.metadata.status for data in documents(captured)] == ["cancelled"]


@pytest.mark.parametrize("response_class", [StreamingResponse, flask.Response, StreamingHttpResponse])
@pytest.mark.parametrize("cause", ["dropped", "idle", "exit", "the handler raises"])
def test_a_response_that_is_never_sent_ends_its_run(captured, monkeypatch, response_class, cause):
    monkeypatch.setattr(inference, "SWEEP_EVERY_S", 0.01)
    run = otel_traj.run().__enter__()
    kept = [response_class(chunk for chunk in "ab")]
    run.__exit__(None, KeyError() if cause == "the handler raises" else None, None)
    left_ns = time.time_ns()
    assert len(captured.spans) == (cause == "the handler raises")
    if cause == "dropped":
        kept.clear()
    elif cause == "idle":
        monkeypatch.setattr(inference, "IDLE_S", 0)
    elif cause == "exit":
        otel_traj.uninstrument()
    [span] = wait_for(lambda: captured.spans)
    assert span.end_time <= left_ns
    assert (names.CANCELLED in span.attributes) is span.status.is_ok is (cause != "the handler raises")


def test_a_sub_agents_response_keeps_both_runs_open(captured):
    with otel_traj.run(agent_id="outer"), otel_traj.run(agent_id="inner"):
        response = flask.Response(chunk for chunk in "ab")
    assert (captured.spans, response.get_data()) == ([], b"ab")
    assert [span.name for span in captured.spans] == ["invoke_agent inner", "invoke_agent outer"]


def test_the_cleanup_of_a_dropped_body_is_still_opted_out(strict_capture):
    seen = []

    def body():
        try:
            yield "a"
        finally:
            seen.append(scope_now().opted_out)

    with otel_traj.run(capture=False):
        response = flask.Response(body())
    next(response.response)
    del response
    assert (seen, scope_now().opted_out) == ([True], False)


def test_a_generator_that_a_view_returns_after_its_run_is_outside_it(captured):
    app = flask.Flask("shop")

    def helper():
        with otel_traj.run(agent_id="helper"):
            return "topic".title()

    @app.get("/")
    def view():
        with otel_traj.run(agent_id="first"):
            pass
        helper()
        return (str(scope_now().block is None) for _ in range(1))

    app.get("/plain", endpoint="plain")(lambda: "ok")
    with otel_traj.run(agent_id="test"):
        unread = app.test_client().get("/plain")
    assert (unread.status_code, len(captured.spans)) == (200, 1)
    assert get_wsgi(app, None) == [b"True"]
    assert [names.CANCELLED in span.attributes for span in captured.spans] == [False] * 3


def returned_by_a_helper(body, run):
    def helper():
        with run:
            return body

    def view():
        with contextlib.nullcontext():
            return helper()

    return view


def returned_from_a_sub_agent(body, run):
    def view():
        with otel_traj.run(user_id="bob"), run:
            return body

    return view


def returned_through_finally(body, run):
    def view():
        try:
            with run, contextlib.nullcontext():
                return body, 200
        finally:
            time.sleep(0)

    return view


def returned_by_a_method(body, run):
    class Chat(flask.views.MethodView):
        def put(self):
            with run:
                return body

    return Chat.as_view("chat")


@pytest.mark.parametrize(
    "view", [returned_by_a_helper, returned_from_a_sub_agent, returned_through_finally, returned_by_a_method]
)
def test_a_generator_that_is_returned_from_inside_a_run_belongs_to_it(captured, view):
    body = (f"{scope_now().user_id} {len(captured.spans)}" for _ in "a")
    app = flask.Flask("shop")
    app.put("/")(view(body, otel_traj.run(user_id="ann")))
    assert (app.test_client().put("/").text, bool(captured.spans)) == ("ann 0", True)


@pytest.mark.parametrize("decorated", [False, True])
def test_a_flush_in_a_view_sends_the_run_that_it_has_left(captured, decorated):
    app, sent = flask.Flask("shop"), []

    @app.get("/")
    def view():
        try:
            if decorated:
                return "".join(otel_traj.run()(iter)("ok"))
            with otel_traj.run():
                return "OK".lower()
        finally:
            otel_traj.flush()
            sent.extend(captured.spans)

    assert (app.test_client().get("/").text, len(sent), len(captured.spans)) == ("ok", 1, 1)


def test_files_and_fixed_bodies_are_left_alone(captured):
    file, parts = io.BytesIO(b"abc"), [b"a"]
    with flask.Flask("shop").test_request_context(), otel_traj.run():
        kept = FileResponse(file), flask.send_file(io.BytesIO(b"abc"), "text/plain"), flask.Response(parts)
    assert (kept[0].file_to_stream, type(kept[1].response).__name__, kept[2].response) == (file, "FileWrapper", parts)
    assert len(captured.spans) == 1
    otel_traj.uninstrument()
    assert not hasattr(StreamingResponse.__init__, "__wrapped__")


def keeping(helper):
    body = helper()
    return body, 200


def framed(chunks):
    for chunk in chunks:  # noqa: UP028
        yield chunk


@pytest.mark.parametrize("capture", [True, False])
@pytest.mark.parametrize("decorated", [False, True])
@pytest.mark.parametrize(
    "respond",
    [
        keeping,
        lambda helper: flask.Response(helper(), mimetype="text/plain"),
        lambda helper: flask.Response(flask.stream_with_context(framed(helper()))),
        lambda helper: flask.make_response(helper(), 200),
    ],
)
def test_a_helpers_generator_keeps_its_run_on_any_way_to_the_response(
    captured, llm, openai_client, respond, decorated, capture
):
    llm.default = two_tools_then_done("c")
    run = otel_traj.run(user_id="ann", capture=capture)

    def chunks():
        Conversation().ask(openai_client)
        yield scope_now().user_id

    def helper():
        with run, otel_traj.run(agent_id="inner"):
            return chunks()

    app = flask.Flask("shop")
    app.get("/")(lambda: respond(run(lambda: chunks()) if decorated else helper))
    assert (get_wsgi(app, None), sys.getprofile()) == ([b"ann"], None)
    found = [(data.metadata.user_id, data.metadata.status) for data in documents(captured)]
    assert (found, len(captured.named("chat"))) == (([("ann", "completed")], 1) if capture else ([], 0))


def test_a_profiler_is_left_in_place_and_the_opt_out_still_holds(captured):
    def helper():
        with otel_traj.run(capture=False):
            return (str(scope_now().opted_out) for _ in "a")

    app = flask.Flask("shop")
    app.get("/")(lambda: flask.Response(helper()))
    sys.setprofile(profiler := lambda *event: None)
    try:
        assert (get_wsgi(app, None), sys.getprofile()) == ([b"True"], profiler)
    finally:
        sys.setprofile(None)
