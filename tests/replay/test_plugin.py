"""Suites that use the pytest plugin, and the tests that "Save as test" writes. pytest runs in this process."""

import ast
import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest

import otel_traj
from otel_traj.capture import recorder
from otel_traj.pipeline import convert_spans
from otel_traj.replay.effects import ToolEffects
from otel_traj.replay.replayer import ObservedCall
from support import cli_in_process as cli
from support.llm_openai import reply, tool_call

pytest_plugins = ["pytester"]

SECRET = "sk-ant-api03-" + "Zq7x" * 23 + "AA"
AGENT = """
import json, os, pathlib, uuid
import httpx
import otel_traj

SYSTEM = "Be kind."
TOOLS = [{{"type": "function", "function": {{"name": name}}}} for name in ("refund", "book_seat")]
ran = []

@otel_traj.tool
def refund(key, **asked):
    ran.append(asked)
    return "Refunded."

@otel_traj.tool
def save_note(text):
    ran.append(text)

def agent_with_note(task):
    with otel_traj.run():
        save_note("Begun.")
        return agent(task)

def agent(task):
    messages = [{{"role": "system", "content": SYSTEM}}, {{"role": "user", "content": task}}]
    headers = {{"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}}
    while True:
        body = {{"model": "m", "messages": messages, "tools": TOOLS}}
        response = httpx.post("{url}/v1/chat/completions", json=body, headers=headers, trust_env=False)
        messages.append(said := response.raise_for_status().json()["choices"][0]["message"])
        if not said.get("tool_calls"):
            return said["content"]
        for call in said["tool_calls"]:
            name, asked = call["function"]["name"], json.loads(call["function"]["arguments"])
            may_run = name == "refund" and asked.get("sum", 0) < 100
            result = refund(str(uuid.uuid4()), **asked) if may_run else "Found."
            messages.append({{"role": "tool", "tool_call_id": call["id"], "content": result}})
"""
HEAD = "import pytest, otel_traj, shop\n"
REFUND = f"""
@pytest.mark.otel_traj_replay
def test_refund(tool_effects):
    assert shop.agent("Refund 7, with the key {SECRET}") == "Done."
    tool_effects.assert_called("refund", order=7)
    tool_effects.assert_not_called("send_mail")
    tool_effects.assert_no_other_changes()
"""


def script(**arguments):
    calls = [tool_call("c1", "look_up", "{}"), tool_call("c2", "refund", json.dumps(arguments or {"order": 7}))]
    return reply(tool_calls=calls), reply("Done.")


@pytest.fixture
def suite(pytester, llm, monkeypatch, strict_capture):
    """Runs a module of tests. With a script, it records them."""

    def unload_the_suite(_):
        for name in [name for name in sys.modules if str(pytester.path) in repr(sys.modules[name])]:
            del sys.modules[name]

    # pytester would unload every new module, and some, such as NumPy, cannot be loaded twice.
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", unload_the_suite)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    pytester.makepyfile(shop=AGENT.format(url=llm.url))

    def suite(source, *replies, options=()):
        if source:
            pytester.makepyfile(test_shop=HEAD + source)
        llm.script(*replies)
        llm.requests.clear()
        with monkeypatch.context() as patch:
            if replies:
                patch.setenv("OPENAI_API_KEY", "scripted")
            flags = ["--otel-traj-record"] * bool(replies)
            result = pytester.runpytest_inprocess("-p", "otel_traj.pytest_plugin", "-W", "error", *flags, *options)
        assert "OPENAI_API_KEY" not in os.environ
        assert replies or not llm.requests
        return result

    return suite


def test_a_test_is_recorded_redacted_and_then_replayed(suite, pytester):
    missing = suite(REFUND)
    missing.assert_outcomes(errors=1)
    missing.stdout.fnmatch_lines(
        ["There is no recording at *", "  pytest --otel-traj-record test_shop.py::test_refund"]
    )
    suite(REFUND, *script()).assert_outcomes(passed=1)
    assert recorder.active is None
    recorded = (pytester.path / "replays/test_shop/test_refund.jsonl").read_text()
    assert SECRET not in recorded
    suite(REFUND + "    assert shop.ran == []\n").assert_outcomes(passed=1)

    changed = suite("shop.SYSTEM = 'Be curt.'\n" + REFUND)
    changed.assert_outcomes(failed=1)
    changed.stdout.fnmatch_lines(["- Be kind.", "+ Be curt."])
    idle = suite("@pytest.mark.otel_traj_replay\ndef test_refund(): pass")
    idle.assert_outcomes(failed=1)
    idle.stdout.fnmatch_lines(["The program stopped early*"])


def test_a_call_that_the_program_refused_was_not_made(suite):
    source = """
@pytest.mark.otel_traj_replay
def test_limit(tool_effects):
    shop.agent("Refund it all.")
    tool_effects.assert_not_called("refund")
    tool_effects.assert_no_other_changes()
    with pytest.raises(AssertionError):
        tool_effects.assert_called("refund")
"""
    suite(source, *script(sum=5000)).assert_outcomes(passed=1)
    suite(source).assert_outcomes(passed=1)


def test_no_assertion_passes_on_calls_that_a_live_replay_cannot_see(spans, llm, captured):
    llm.script(reply("Done."))
    with otel_traj.replay(convert_spans(spans), live=1) as replayed:
        httpx.post(
            f"{llm.url}/v1/chat/completions", json={"model": "m", "messages": [{"role": "user", "content": "?"}]}
        )
    effects = ToolEffects(lambda: replayed.tool_calls, replayed)
    effects.assert_not_called("refund")
    for assertion in (lambda: effects.assert_not_called("book_seat"), effects.assert_no_other_changes):
        with pytest.raises(AssertionError, match="calls of book_seat are unknown"):
            assertion()


FAILING = """
import unittest
pytestmark = pytest.mark.otel_traj_replay("good.jsonl")

@pytest.fixture
def bad_end():
    yield
    raise RuntimeError

def test_fails():
    assert shop.agent("Go.") == "Other."

def test_has_no_call():
    pass

def test_has_no_content():
    otel_traj.instrument(capture_content=False)
    shop.agent("Go.")
    otel_traj.uninstrument()

def test_ends_badly(bad_end):
    shop.agent("Go.")

def test_skips():
    shop.agent("Go.")
    pytest.skip()

class TestCase(unittest.TestCase):
    def test_fails(self):
        self.assertEqual(shop.agent("Go."), "Other.")
"""


def test_a_failed_recording_leaves_the_file(suite, pytester):
    good = pytester.makefile(".jsonl", good="earlier")
    suite(FAILING, *[reply("Done.")] * 5).assert_outcomes(failed=4, passed=1, errors=1, skipped=1)
    assert good.read_text() == "earlier"


VARIED = """
import asyncio

@pytest.fixture
def anyio_backend():
    return "asyncio"

@pytest.fixture
def greeted(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "its own")
    return shop.agent("Hello.")

@pytest.mark.otel_traj_replay(ignore=["model"])
class TestShop:
    @pytest.mark.parametrize("task", ["a", "A", "../b", "../ b", "c" * 300])
    def test_task(self, task):
        assert shop.agent(task) == "Done."

    @pytest.mark.anyio
    async def test_async(self, greeted):
        assert await asyncio.to_thread(shop.agent, "Go.") == greeted

    @pytest.mark.skip
    def test_skipped(self): ...
"""


def test_each_parameter_and_an_async_test_get_a_file(suite, pytester):
    options = ("-p", "anyio.pytest_plugin", "-W", "ignore::pytest.PytestAssertRewriteWarning")
    suite(VARIED, *[reply("Done.")] * 7, options=options).assert_outcomes(passed=6, skipped=1)
    names = {path.name.lower() for path in (pytester.path / "replays/test_shop").iterdir()}
    assert len(names) == 6
    assert {"testshop.test_task-a.jsonl", "testshop.test_async.jsonl"} < names
    suite(VARIED, options=options).assert_outcomes(passed=6, skipped=1)


def test_the_applications_own_capture_gets_no_recorded_test_and_goes_on_afterwards(suite, otlp_sink, pytester):
    source = f"""
@pytest.mark.otel_traj_replay("own.jsonl")
def test_marked():
    otel_traj.instrument(endpoint="{otlp_sink.url}", redact=["email"])
    shop.agent("I am ann@example.com.")

def test_plain():
    shop.agent("Unmarked.")
    otel_traj.uninstrument()
"""
    suite(source, reply("Done."), reply("Done.")).assert_outcomes(passed=2)
    recorded, sent = (pytester.path / "own.jsonl").read_text(), str(otlp_sink.spans)
    assert ("I am" in recorded, "ann@" in recorded, "I am" in sent, "Unmarked." in sent) == (True, False, False, True)


def test_misuse_says_what_to_do(suite):
    result = suite("def test_a(tool_effects): ...\n@pytest.mark.otel_traj_replay(lives=1)\ndef test_b(): ...")
    result.assert_outcomes(errors=2)
    result.stdout.fnmatch_lines(["tool_effects needs @pytest.mark*", "*takes one file, and the options live, *"])


def test_an_unrelated_suite_loads_nothing_else_of_ours():
    code = "import sys, otel_traj.pytest_plugin; print(*sorted(m for m in sys.modules if 'tel' in m.split('.')[0]))"
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"otel_traj", b"otel_traj.pytest_plugin"]


def test_effects_are_asserted_in_any_order_and_each_change_once():
    calls = [
        ObservedCall("refund", {"order": 1, "sum": 5}),
        ObservedCall("get_order", {}),
        ObservedCall("refund", {"order": 2}),
    ]
    effects = ToolEffects(lambda: calls)
    effects.assert_called("refund")
    with pytest.raises(AssertionError, match=r"no assertion expects them:\n  refund\(order=2\)\n"):
        effects.assert_no_other_changes()
    effects.assert_called_with("refund", sum=pytest.approx(5), order=1)
    effects.assert_no_other_changes()
    effects.assert_not_called("refund", order=3)
    with pytest.raises(AssertionError) as failure:
        effects.assert_called_with("refund", order=1)
    assert str(failure.value).splitlines() == [
        "This call was not made, with no other arguments: refund(order=1)",
        *("The calls that were made:", "  refund(order=1, sum=5)", "  get_order()", "  refund(order=2)"),
    ]
    with pytest.raises(AssertionError, match=r"should not have been made: refund\(order=2\)"):
        effects.assert_not_called("refund", order=2)


HOSTILE = '../Refund """ \\ \'{x}\'\n\0\u202e é")); import os #'
ARGUMENTS = {"order": 7, "on": "2026-01-15", "class": None, "a b=1)": [HOSTILE], "name": True}


@pytest.fixture
def spans(suite, pytester, llm, captured, monkeypatch):
    exec((pytester.path / "shop.py").read_text(), shop := {})
    llm.script(*script(**ARGUMENTS))
    with monkeypatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", "scripted")
        shop["agent_with_note"](HOSTILE.replace("\0", ""))
    otel_traj.uninstrument()
    return captured.spans


def test_a_saved_test_passes_once_it_is_filled_in(suite, spans, shelf, pytester):
    run_id, url = shelf.send(spans), ("--url", shelf.service.url)
    module, recording = cli.otel_traj("save-test", run_id[:19], *url).stdout.split()
    assert module.startswith("test_refund_x_e_import_os_")
    download = zipfile.ZipFile(io.BytesIO(shelf.http.get(shelf.url(run_id, "/test")).content))
    assert download.namelist() == [module, recording]
    path = pytester.path / module
    source = path.read_text()
    assert download.read(module).decode() == source
    assert [type(node) for node in ast.parse(source).body] == [ast.Expr, ast.Import, ast.Assign, ast.FunctionDef]
    assert ("on='2026-01-15'" in source, "look_up" in source, "key=" in source) == (True, False, False)
    suite(None).stdout.fnmatch_lines(["E *Put your agent's call*"])

    [blank] = (line for line in source.splitlines() if "pytest.fail" in line)
    path.write_text(filled := source.replace(blank, "    __import__('shop').agent_with_note(TASK)"))
    suite(None).assert_outcomes(passed=1)
    assert "exists, so nothing was written" in cli.error_line("save-test", run_id, *url)
    assert path.read_text() == filled
    cli.otel_traj("save-test", run_id, "--force", *url)
    assert path.read_text() == source

    assert "There is no file refund, so it was taken for an id" in cli.error_line("save-test", "refund", *url)
    free_form = shelf.add({"task": "Hi"})
    assert "no turns in the standard form" in cli.error_line("save-test", free_form, *url)
    refusal = shelf.http.get(shelf.url(free_form, "/test"))
    assert (refusal.status_code, "no turns in the standard form" in refusal.text) == (422, True)


def test_a_file_is_saved_under_a_given_name(spans, pytester):
    [run] = convert_spans(spans)
    otel_traj.JsonlSink("run.jsonl").write({"id": run.id, "data": run.data})
    Path("edited.jsonl").write_text(Path("run.jsonl").read_text().replace('"system"', '"System"'))
    assert "$.turns[0].messages[0].role" in cli.error_line("save-test", "edited.jsonl")
    assert "There is no file gone.jsonl" in cli.error_line("save-test", "gone.jsonl")
    assert "ASCII letters" in cli.error_line("save-test", "run.jsonl", "--name", "../x")
    cli.otel_traj("save-test", "run.jsonl", "--name", "refund", "-o", "new")
    assert sorted(path.name for path in (pytester.path / "new").iterdir()) == ["test_refund.jsonl", "test_refund.py"]
