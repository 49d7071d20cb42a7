import json
import os
import signal
import sys

import httpx
import pytest

from otel_traj.errors import SetupError
from otel_traj_collector.cli import base_urls
from otel_traj_collector.proxy import Proxy
from support.cli import PROGRAM, otel_traj, started
from support.llm import Answer
from support.llm_openai import reply
from support.ports import free_port

PROVIDERS = {
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
    "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
}
OURS = ["http://127.0.0.1:1/v1", "http://127.0.0.1:2", "http://127.0.0.1:3"]

# Capture does not know urllib, so this stands for a program in another language.
ASK = """
import json, os, sys, urllib.request

URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"

def body(text):
    return {"model": "m", "messages": [{"role": "user", "content": text}]}

def ask(text):
    urllib.request.urlopen(URL, json.dumps(body(text)).encode()).read()
"""


@pytest.fixture
def app(tmp_path, llm, monkeypatch):
    llm.default = reply("Hello")
    for name in PROVIDERS:
        monkeypatch.setenv(name, f"{llm.url}/v1")

    def write(source):
        (tmp_path / "app.py").write_text(ASK + source)
        return "--", sys.executable, tmp_path / "app.py"

    return write


@pytest.fixture
def output(tmp_path):
    return tmp_path / "runs.jsonl"


def recorded(output):
    runs = [json.loads(line) for line in output.read_text().splitlines()]
    return [(run["task"], len(run["data"]["turns"]), run["data"]["metadata"]["status"]) for run in runs]


def upstreams(environment, folder, command=("node",)):
    found, notes = base_urls.upstreams(environment, folder, command)
    return {name: getattr(upstream, "url", upstream) for name, upstream in found.items()}, notes


def test_unset_variables_lead_to_the_providers(tmp_path):
    (tmp_path / ".env.example").write_text("OPENAI_BASE_URL=http://gateway")
    assert upstreams({"OPENAI_BASE_URL": ""}, tmp_path, ["node", "A long prompt. " * 999]) == (PROVIDERS, [])


@pytest.mark.parametrize(
    "file", [".env", "app/.env.staging", "home/.env", "home/.gemini/.env", "app/src/.env", "app/config/dev.env"]
)
def test_an_address_in_any_file_that_loaders_find_is_left_alone(tmp_path, file):
    for folder in ("app/src", "app/config", "home/.gemini"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "app/src/main.js").touch()
    (tmp_path / file).write_text("OPENAI_BASE_URL=http://gateway")
    command = ["node", "--env-file=config/dev.env", "src/main.js"]
    found, (note,) = upstreams({"HOME": str(tmp_path / "home")}, tmp_path / "app", command)
    assert "OPENAI_BASE_URL" not in found
    assert str(tmp_path / file) in note


GATEWAY = "https://gateway.example/v1"
OPENAI, ANTHROPIC, GEMINI = PROVIDERS


@pytest.mark.parametrize(
    ("program", "file", "text", "left"),
    [
        ("node", "app/config.json", json.dumps({"model": "gpt-5", "baseURL": GATEWAY}), [OPENAI]),
        ("node", "app/config/agent.yaml", f"llm:\n  api_base: {GATEWAY}", [OPENAI, ANTHROPIC, GEMINI]),
        ("node", "app/src/agent.toml", f"anthropic_base_url = '{GATEWAY}'", [ANTHROPIC]),
        ("node", "app/.env", f"OPENAI_API_KEY=k\nLLM_GATEWAY_URL={GATEWAY}", [OPENAI]),
        ("node", "home/.config/anthropic/configs/default.json", json.dumps({"base_url": GATEWAY}), [ANTHROPIC]),
        ("aider", "home/.aider.conf.yml", f"openai-api-base: {GATEWAY}", [OPENAI]),
        ("claude", ".claude/settings.local.json", json.dumps({"env": {ANTHROPIC: GATEWAY}}), [ANTHROPIC]),
        ("codex", "home/.codex/config.toml", f'openai_base_url = "{GATEWAY}"', [OPENAI]),
        ("opencode", "home/.config/opencode/opencode.jsonc", f'{{"openai": {{"baseURL": "{GATEWAY}"}}}}', [OPENAI]),
        ("node", "home/.codex/config.toml", f'openai_base_url = "{GATEWAY}"', []),
        ("@anthropic-ai/claude-code@2", "home/.claude/settings.json", f'"{ANTHROPIC}": "{GATEWAY}"', [ANTHROPIC]),
        ("claude-opus-4", "home/.claude/settings.json", f'"{ANTHROPIC}": "{GATEWAY}"', []),
        ("node", "app/cypress.json", json.dumps({"baseUrl": GATEWAY}), []),
        ("node", "app/config.yaml", f"model: gpt-5\n# base_url: {GATEWAY}\nbase_url: {PROVIDERS[OPENAI]}", []),
        ("node", "app/.env", f"OPENAI_API_KEY=k\nBASE_URL={GATEWAY}\nLANGFUSE_BASE_URL={GATEWAY}", []),
    ],
)
def test_a_gateway_in_a_config_file_is_left_alone(tmp_path, program, file, text, left):
    for path in (tmp_path / "app/src/main.js", tmp_path / file):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    given = {"HOME": str(tmp_path / "home")}, tmp_path / "app", [program, "src/main.js"]
    found, notes = upstreams(*given)
    assert [name for name in PROVIDERS if name not in found] == left
    assert [str(tmp_path / file) in note for note in notes] == [True] * len(left)
    # A replay answers for them all, and knows nowhere to forward these.
    found, notes = base_urls.upstreams(*given, every_provider=True)
    assert ([name for name in PROVIDERS if found[name].own_keys is None], notes) == (left, [])


@pytest.mark.parametrize(
    ("variable", "sent", "is_forwarded"),
    [
        ("OPENAI_BASE_URL", {"headers": {"Authorization": "Bearer sk-proj-1"}}, True),
        ("OPENAI_BASE_URL", {"headers": {"Authorization": "Bearer other"}}, False),
        ("OPENAI_BASE_URL", {"headers": {"Authorization": "Bearer sk-proj-1", "Helicone-Auth": "Bearer 2"}}, False),
        ("OPENAI_BASE_URL", {"headers": {"Authorization": "Bearer sk-or-v1-1"}}, False),
        ("OPENAI_BASE_URL", {}, False),
        ("ANTHROPIC_BASE_URL", {"headers": {"Authorization": "Bearer sk-ant-oat01-1"}}, True),
        ("ANTHROPIC_BASE_URL", {"headers": {"x-api-key": "other"}}, False),
        ("GOOGLE_GEMINI_BASE_URL", {"params": {"key": "AIza1"}}, True),
    ],
)
def test_a_provider_that_nobody_named_gets_only_requests_with_its_keys(tmp_path, llm, variable, sent, is_forwarded):
    llm.default = Answer([b"fine"])
    found, _ = base_urls.upstreams({"OPENAI_API_KEY": "sk-proj-1"}, tmp_path, ["node"])
    with Proxy([found[variable]._replace(url=llm.url)]) as proxy:
        response = httpx.post(f"{proxy.urls[0]}/any", content=b"{}", trust_env=False, verify=False, **sent)
    assert len(llm.requests) == is_forwarded
    assert ("fine" if is_forwarded else f"Export {variable}") in response.text


def test_a_provider_is_left_alone_if_the_proxy_would_refuse_its_exported_key(tmp_path):
    keys = {"OPENAI_API_KEY": "unusual", "GEMINI_API_KEY": "AIza1", "GOOGLE_API_KEY": "for maps"}
    found, (note,) = upstreams(keys, tmp_path)
    assert (list(found), OPENAI in note, "unusual" in note) == ([ANTHROPIC, GEMINI], True, False)
    assert list(base_urls.upstreams(keys, tmp_path, ["node"], every_provider=True)[0]) == list(PROVIDERS)


def test_gemini_cli_gets_a_base_url_only_if_it_would_start_with_one(tmp_path):
    found, (note,) = upstreams({"HOME": str(tmp_path)}, tmp_path, ["gemini", "-p", "Hi"])
    assert "GOOGLE_GEMINI_BASE_URL" not in found
    (tmp_path / ".gemini").mkdir()
    (tmp_path / ".gemini/settings.json").write_text(note[note.index("{") : note.rindex("}") + 1])
    assert upstreams({"HOME": str(tmp_path)}, tmp_path, ["gemini"]) == (PROVIDERS, [])


def test_no_call_changes_its_destination(tmp_path):
    (tmp_path / ".env").write_text("# GOOGLE_GEMINI_BASE_URL=http://old\nexport ANTHROPIC_BASE_URL='http://gateway'\n")
    found, (note,) = upstreams({"OPENAI_API_BASE": "http://own/v1"}, tmp_path)
    assert found == {"OPENAI_API_BASE": "http://own/v1", "GOOGLE_GEMINI_BASE_URL": PROVIDERS["GOOGLE_GEMINI_BASE_URL"]}
    assert "ANTHROPIC_BASE_URL" in note


def test_a_bad_address_is_refused_by_its_variable(tmp_path):
    with pytest.raises(SetupError, match="ANTHROPIC_BASE_URL is no HTTP URL"):
        upstreams({"ANTHROPIC_BASE_URL": "gateway"}, tmp_path)


def test_a_proxy_under_another_forwards_past_it(tmp_path):
    outer, _ = base_urls.upstreams({"OPENAI_BASE_URL": "http://gateway"}, tmp_path, ["node"])
    assert base_urls.upstreams(base_urls.redirected({}, outer, OURS), tmp_path, ["node"]) == (outer, [])


@pytest.mark.parametrize(
    ("given", "expected"),
    [({}, "true"), ({"ENABLE_TOOL_SEARCH": "false"}, "false"), ({"ANTHROPIC_BASE_URL": "http://gateway"}, None)],
)
def test_claude_code_has_tool_search_if_it_would_without_us(tmp_path, given, expected):
    found, _ = base_urls.upstreams(given, tmp_path, ["node"])
    assert base_urls.redirected(given, found, OURS).get("ENABLE_TOOL_SEARCH") == expected


def test_each_call_is_recorded_once_and_streams_and_status_pass_through(app, llm, output):
    source = """
import httpx, otel_traj
ask("proxied")
httpx.post(URL, json=body("captured"))
with otel_traj.run(capture=False):
    httpx.post(URL, json=body("private"))
print(input())
sys.exit(7)
"""
    done = otel_traj("run", "--proxy", "--output", output, *app(source), input="in\n", check=False)
    assert (done.returncode, done.stdout, done.stderr, len(llm.requests)) == (7, "in\n", "", 3)
    assert sorted(recorded(output)) == [("captured", 1, "completed"), ("proxied", 1, "completed")]


@pytest.mark.slow
def test_nested_commands_make_one_run(app, output):
    inner = ["--", PROGRAM, "run", "--proxy", *app("import httpx; ask('one'); httpx.post(URL, json=body('two'))")]
    assert otel_traj("run", "--proxy", "--one-run", "--task", "Both", "--output", output, *inner).stderr == ""
    assert recorded(output) == [("Both", 2, "completed")]


@pytest.mark.slow
def test_the_program_reaches_us_past_an_http_proxy(app, otlp_sink):
    env = {"http_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": "", "NO_PROXY": ""}
    otel_traj("run", "--proxy", "--url", otlp_sink.url, *app("ask('one')"), env=env)
    assert sorted(span.name for span in otlp_sink.spans) == ["chat m", "invoke_agent"]


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_cancels_the_run_and_ends_us_as_it_ends_the_program(app, output, number):
    command = app("import time; ask('one'); print('ready', flush=True); time.sleep(150)")
    with started("run", "--proxy", "--one-run", "--output", output, *command, start_new_session=True) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(number)
        assert process.wait(60) == -number
    assert recorded(output) == [("one", 1, "cancelled")]


@pytest.mark.slow
def test_without_a_call_the_line_names_the_variables(app, output):
    (line,) = otel_traj("run", "--proxy", "--output", output, *app("")).stderr.splitlines()
    assert "OPENAI_BASE_URL" in line
