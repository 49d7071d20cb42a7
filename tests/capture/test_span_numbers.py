"""Spans are numbered in their run, so that a lost one shows."""

import httpx

import otel_traj
from otel_traj.capture import command, recorder
from otel_traj.capture.scope import Scope, current_scope
from otel_traj.document import read_data
from otel_traj.pipeline import convert_spans
from support.llm_openai import reply


def test_one_process_does_not_hide_the_span_that_another_has_lost(llm, captured, monkeypatch):
    def ask_twice(text):
        for number in range(2):
            body = {"model": "m", "messages": [{"role": "user", "content": f"{text} {number}"}]}
            client.post(f"{llm.url}/v1/chat/completions", json=body)

    llm.default = reply("Hello")
    with httpx.Client() as client, otel_traj.run():
        ask_twice("parent")
        outer = current_scope.get()
        monkeypatch.setenv(command.RUN_VARIABLE, command.write_run(outer.run_id, outer.span))
        with monkeypatch.context() as child:
            child.setattr(recorder, "_sequences", type(recorder._sequences)())
            current_scope.set(Scope(*command.read_run()))
            ask_twice("child")
        current_scope.set(outer)

    def gaps(lost):
        (run,) = convert_spans([span for span in captured.spans if span is not lost])
        return read_data(run.data).metadata.gaps

    calls = captured.named("chat")
    assert [gaps(lost) for lost in (None, calls[0], calls[2])] == [[], ["dropped_spans"], ["dropped_spans"]]
