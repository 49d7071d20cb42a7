"""Whatever is in an address or in posted data, a page answers without a fault of its own."""

import copy

from support.stored_runs import run_data, said, used

HTML = {"accept": "text/html"}
TEXTS = ["\0", "%_\\'", "x" * 3000]
NUMBERS = ["-1", "0", "nan", "1e999", "9" * 9, "9" * 5000, "\u0663"]
TIMES = ["0001-01-01", "9999-12-31T23:59:59.999999Z", "0001-01-01T00:00+23:59", "9999-12-31T23:59-23:59", "2026-W01"]


def test_odd_values_in_an_address(shelf):
    run_id = shelf.add(run_data("Go", used("look", {}, "No", True), group="g"))
    run = f"/trajectories/{run_id}"
    filtered = ("/", "/overview", "/export", f"{run}/next")
    asked = [(path, {name: value}) for path in filtered for name in ("since", "until") for value in TIMES]
    asked += [("/overview", {"since": since, "until": until}) for since in TIMES[:2] for until in TIMES[:2]]
    asked += [(path, {name: value}) for path in filtered for name in ("q", "failed_tool", "status") for value in TEXTS]
    asked += [("/", {"after": after, "after_time": time}) for after in ("", "\0", run_id) for time in ("", *TIMES)]
    asked += [(path, {"to": value, "reward_from": value}) for path in ("/export", f"{run}/download") for value in TEXTS]
    asked += [("/compare", {"a": run_id, "b": value}) for value in TEXTS]
    asked += [(f"/trajectories/%00%ff{rest}", {}) for rest in ("", "/next", "/similar", "/version", "/text/0")]
    for value in NUMBERS:
        asked += [(run, {name: value}) for name in ("from", "at", "step", "min_score")]
        asked += [(f"{run}/text/0", {"piece": value}), (f"{run}/text/{value}", {})]
        asked.append(("/compare", {"a": run_id, "b": run_id, "shared": value, "diverged": value}))
    assert [each for each in asked if shelf.http.get(each[0], params=each[1], headers=HTML).status_code >= 500] == []


def places(value, path=()):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield (*path, key)
        yield from places(item, (*path, key))


def test_odd_values_in_every_field_of_posted_data(shelf):
    numbers = dict.fromkeys(("duration_ns", "input_tokens", "output_tokens"), 1)
    timed = {"start_time": "2026-01-01T00:00:00Z", "duration_ns": 1}
    turn = {"model": "gpt-4o", "attempts": 2, "cache_read_tokens": 1, "tool_runs": [{"name": "look", **timed}]}
    turn |= {"messages": [*used("look", {}, "No", True), said("assistant", "Hi")], **numbers, **timed}
    metadata = {"step_count": 1, "group": "g", "models": ["gpt-4o"], "trace_ids": ["a"], "gaps": ["a"], **numbers}
    whole, broken = {"turns": [turn], "metadata": metadata}, []
    ordinary = shelf.add(whole)
    for *path, last in places(whole):
        data = holder = copy.deepcopy(whole)
        for key in path:
            holder = holder[key]
        odd = {int: [-1, 2**63 - 1, 10**400], str: ["", None], list: [[]]}.get(type(holder[last]), [None])
        for holder[last] in odd:
            run_id = shelf.add(data)
            for address in (shelf.url(run_id), shelf.comparison(ordinary, run_id)):
                if shelf.http.get(address).status_code != 200:
                    broken.append((path, last, holder[last]))
    assert broken == []
    assert [shelf.http.get(path, headers=HTML).status_code for path in ("/", "/overview")] == [200, 200]
