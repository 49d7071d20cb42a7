"""The code of docs/chatbots.md, as it is written there."""

import json
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from uuid import uuid4

import httpx
import pytest

import otel_traj
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support.llm import sse_answer
from support.llm_openai import chunks, completion
from support.needs import ROOT
from support.ports import free_port
from support.waiting import wait_for

BOT, WITH_RUN, RATE, ERASE, *_ = re.findall(r"```python\n(.*?)```", (ROOT / "docs/chatbots.md").read_text(), re.DOTALL)
USERS = ("ann", "bob", "cat")
# All begin alike, and get the same first answer.
QUESTIONS = ("Where is my parcel?", "yes please", "thanks")


@contextmanager
def bot(code, folder, **variables):
    (folder / "bot.py").write_text(code)
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "bot:app", "--port", str(port), "--log-level", "warning"]
    with (
        subprocess.Popen(command, cwd=folder, env={"HOME": str(folder), **variables}) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as browser,
    ):

        def is_up():
            assert process.poll() is None
            try:
                return browser.get("/")
            except httpx.ConnectError:
                return None

        try:
            wait_for(is_up, 60)
            yield browser
        finally:
            process.terminate()


def talk(browser, user, together):
    """Each user holds a stream open while the others do. Returns what the page keeps with each reply."""
    messages, abouts = [], []
    for question in QUESTIONS:
        messages.append({"role": "user", "content": question})
        with browser.stream("POST", "/chat", json={"id": f"chat-{user}", "user": user, "messages": messages}) as reply:
            lines = reply.iter_lines()
            pieces = [json.loads(next(lines))]
            together.wait(60)
            pieces += map(json.loads, lines)
        messages.append({"role": "assistant", "content": "".join(piece["text"] for piece in pieces)})
        abouts.append(pieces[-1]["about"])
    return abouts


@pytest.mark.slow
@pytest.mark.parametrize("code", [BOT, f"{BOT}\n\n{WITH_RUN}"], ids=["one line", "run"])
def test_the_recipe(code, llm, database_url, no_model, tmp_path, monkeypatch):
    gates = [llm.gate() for _ in QUESTIONS]
    opening = iter(gates)

    def answer(request):
        turn = len(request.json["messages"]) // 2
        streamed = sse_answer(chunks(completion(f"Answer number {turn}.") | {"id": f"chatcmpl-{uuid4().hex}"}))
        streamed.chunks.insert(3, gates[turn])
        return streamed

    llm.default = answer
    together = threading.Barrier(len(USERS), action=lambda: next(opening).set())
    with running(Settings(port=0, database_url=database_url)) as service, otel_traj.Client(service.url) as client:
        monkeypatch.setenv("OTEL_TRAJ_URL", service.url)
        variables = {"OTEL_TRAJ_URL": service.url, "OPENAI_BASE_URL": f"{llm.url}/v1", "OPENAI_API_KEY": "scripted"}
        with bot(code, tmp_path, **variables) as browser, ThreadPoolExecutor(len(USERS)) as pool:
            abouts = dict(zip(USERS, pool.map(lambda user: talk(browser, user, together), USERS), strict=True))
            for about in (abouts["ann"][1], abouts["ann"][2], abouts["bob"][2], abouts["ann"][2]):
                exec(RATE, {"otel_traj": otel_traj, "about": about})
            wait_for(lambda: len(client.list(status="completed")) == 9)
        service.drain()

        for user, rewards in zip(USERS, ([None, 0, 0], [None, None, 0], [None] * 3), strict=True):
            [conversation] = {run["data"]["metadata"]["conversation_id"] for run in client.list(user_id=user)}
            runs = client.conversation(conversation)["runs"]
            assert [(run["task"], run["reward"]) for run in runs] == list(zip(QUESTIONS, rewards, strict=True))
            comments = [[given["comment"] for given in run["feedback"]] for run in runs]
            assert comments == [[] if reward is None else ["wrong parcel"] for reward in rewards]
        assert len(client.search("wrong")) == 3

        exec(ERASE, {"otel_traj": otel_traj, "user": "ann"})
        assert sorted(run["data"]["metadata"]["user_id"] for run in client.list()) == ["bob"] * 3 + ["cat"] * 3
        with pytest.raises(otel_traj.NotFoundError):
            exec(RATE, {"otel_traj": otel_traj, "about": abouts["ann"][2]})
        with service.backend.database.autocommit() as connection:
            assert connection.execute("SELECT count(*) FROM otel_traj.feedback").fetchone() == (1,)
