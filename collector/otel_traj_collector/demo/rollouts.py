"""Attempts every task several times, with the scripted model or a real one, and sends the spans to a service."""

import os
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import openai

import otel_traj
from otel_traj.errors import SetupError
from otel_traj_collector.demo.agent import Model, with_working_api
from otel_traj_collector.demo.model import MODEL_NAME, ROLLOUT_HEADER, scripted_model
from otel_traj_collector.demo.task import Attempt, Task, attempt
from otel_traj_collector.demo.tasks import TASKS
from otel_traj_collector.demo.tasks.support import TRIAL_TASKS

ROLLOUTS = [(task, number) for task in TASKS for number in range(len(task.scripts))]
SCRIPTS = {
    (request, number): script
    for task in (*TASKS, *TRIAL_TASKS)
    for number in range(len(task.scripts))
    for request, script in {task.request: task.scripts[number], **task.sub_agent_scripts}.items()
}

_FLUSH_TIMEOUT_S = 60
_AT_ONCE = 4
_MODEL_TIMEOUT_S = 120


@contextmanager
def open_model(name: str | None) -> Iterator[Model]:
    """The named model at OPENAI_BASE_URL, or without a name the scripted one."""
    if name is not None:
        key = os.environ.get("OPENAI_API_KEY")
        if not key and not os.environ.get("OPENAI_BASE_URL"):
            raise SetupError("--model needs OPENAI_BASE_URL, or OPENAI_API_KEY for OpenAI's own models. Set one.")
        # The client insists on a key, although local servers take none.
        with openai.OpenAI(api_key=key or "none", timeout=_MODEL_TIMEOUT_S) as client:
            yield _tried(Model(client, name))
        return
    with scripted_model(SCRIPTS) as url:
        direct = openai.DefaultHttpxClient(trust_env=False)
        with openai.OpenAI(base_url=url, api_key="none", http_client=direct) as client:
            yield Model(client, MODEL_NAME)


def run_all(model: Model, service_url: str) -> Generator[Attempt, None, None]:
    """Yields the attempts in the order of ROLLOUTS. When it ends, their spans have been sent."""
    with _recording(service_url) as pool:
        # The first goes alone, so that a model that cannot finish a run costs one and not all.
        first = _attempt(model, *ROLLOUTS[0])
        if first.error:
            raise _unusable(model, first.error)
        yield first
        yield from pool.map(lambda rollout: _attempt(model, *rollout), ROLLOUTS[1:])
        otel_traj.flush(_FLUSH_TIMEOUT_S)


def run_trial(model: Model, service_url: str) -> Generator[None, None, None]:
    """Yields after every few of TRIAL_TASKS, once their spans have been sent.

    Every run asks for the script that skips the policy, so only its prompt can make it do better.
    """
    with _recording(service_url) as pool:
        for start in range(0, len(TRIAL_TASKS), _AT_ONCE):
            list(pool.map(lambda task: _attempt(model, task, 1, "trial"), TRIAL_TASKS[start : start + _AT_ONCE]))
            otel_traj.flush(_FLUSH_TIMEOUT_S)
            yield


@contextmanager
def _recording(service_url: str) -> Iterator[ThreadPoolExecutor]:
    otel_traj.instrument(endpoint=service_url)
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        otel_traj.uninstrument()


def _tried(model: Model) -> Model:
    task = TASKS[0]
    try:
        return with_working_api(model, task.instructions, task.request, task.new_world(model).tools)
    except openai.APIError as error:
        raise _unusable(model, error) from error


def _unusable(model: Model, error: openai.APIError) -> SetupError:
    return SetupError(
        f"The model {model.name} at {model.client.base_url.copy_with(userinfo=b'')} failed "
        f"({error.message[:300]}). Check --model, OPENAI_BASE_URL and OPENAI_API_KEY."
    )


def _attempt(model: Model, task: Task, number: int, tag: str = "demo") -> Attempt:
    if model.name != MODEL_NAME:
        return attempt(task, model, [tag])
    return attempt(task, replace(model, headers={ROLLOUT_HEADER: str(number)}), [tag, "scripted"])
