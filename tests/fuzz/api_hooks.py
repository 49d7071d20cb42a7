"""Loaded by schemathesis. Random ids and filters match nothing, so some requests are pointed at stored runs."""

import os
import random
from pathlib import Path

import httpx
import schemathesis

from support.stored_runs import run_data, used

_service = httpx.Client(base_url=os.environ["FUZZ_URL"], timeout=60, trust_env=False)
_dice = random.Random(0)
_LABELS = {"agent_id": "support", "group": "g", "conversation_id": "c", "user_id": "u", "tool": "look"}
_FILTERS = {*_LABELS, "min_score", "max_score", "status", "outcome", "model", "tag", "since", "until"}
_ids = []


def _store_run():
    data = run_data("Where is it?", used("look", {}, "Here."), group="g", conversation_id="c", user_id="u")
    created = _service.post("/v1/trajectories/", json={"agent_id": "support", "data": data}).raise_for_status()
    _service.post(f"/v1/trajectories/{created.json()['id']}/process").raise_for_status()
    return created.json()["id"]


def _stored_ids():
    """Any request may have deleted them."""
    _ids[:] = [each for each in _ids if _service.get(f"/v1/trajectories/{each}").is_success]
    _ids.extend(_store_run() for _ in range(2 - len(_ids)))
    return list(_ids)


@schemathesis.hook
def before_call(_context, case, _kwargs):
    if _dice.random() < 0.3:
        return
    if "id" in (case.path_parameters or {}):
        case.path_parameters["id"] = _dice.choice(_stored_ids())
    for given in (case.query, case.body):
        if isinstance(given, dict):
            if given.get("ids"):
                given["ids"] = _stored_ids()
            for name in sorted(_FILTERS & given.keys()):
                if name in _LABELS and given[name] is not None:
                    given[name] = _LABELS[name]
                elif _dice.random() < 0.7:
                    del given[name]


@schemathesis.hook
def after_call(_context, case, response):
    with Path("statuses").open("a") as file:
        file.write(f"{response.status_code} {case.method} {case.path}\n")


_stored_ids()
