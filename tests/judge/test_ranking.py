import asyncio
import json

import pytest

from otel_traj import AsyncClient
from otel_traj.errors import InvalidInputError, NotFoundError, UnavailableError
from support.cli_in_process import error_line, otel_traj
from support.judge import by_worth, runs_in, says, shown
from support.stored_runs import run_data, used


def group(client, worths, *steps, name="task-17"):
    runs = (run_data("Refund my parcel", *steps, answer=f"This is worth {worth}", group=name) for worth in worths)
    return [client.create("support", data)["id"] for data in runs]


def test_a_group_is_compared_in_one_call_and_scored_apart(serving, llm):
    client, llm.default = serving(), by_worth
    ids = group(client, [0.2, 0.9, 0.5, 0.1], used("look_up", {"order": 1}, "Order found"))
    running = client.create("support", run_data("Refund my parcel", status="running", group="task-17"))["id"]
    client.reward(ids[0], 0.4242)
    ranking = client.rank("task-17")
    assert [(run["id"], run["rank_score"]) for run in ranking["results"]] == [
        (ids[1], 0.9),
        (ids[2], 0.5),
        (ids[0], 0.2),
        (ids[3], 0.1),
    ]
    assert ranking["unranked"] == [{"id": running, "reason": "The run has not ended."}]
    assert (ranking["model"], ranking["input_tokens"], ranking["cost_usd"] > 0) == ("gpt-4o-mini", 11, True)
    [request] = llm.requests
    assert (shown(request).count("Order found"), "4242" in shown(request)) == (1, False)
    record = client.get(ids[1])
    assert (record["rank_score"], record["judge_score"], record["outcome_score"]) == (0.9, None, None)
    for _ in range(8):
        assert client.rank(ids=ids)["results"] == ranking["results"]
    assert len({str(runs_in(request)) for request in llm.requests}) > 1
    assert client.update(ids[1], data={"task": "Another"})["rank_score"] is None


def test_trials_that_are_worded_differently_share_their_system_prompt(serving, llm):
    client, llm.default = serving(), by_worth
    ids = []
    for trial in (1, 2):
        texts = {"system": "The house rules.", "user": f"Wording {trial}", "assistant": f"worth 0.{trial}"}
        messages = [{"role": role, "content": text} for role, text in texts.items()]
        ids.append(client.create("support", {"trial": trial, "messages": messages})["id"])
    assert [run["id"] for run in client.rank(ids=ids)["results"]] == ids[::-1]
    assert shown(llm.requests[0]).startswith('<shared>\n{"system":"The house rules."}\n</shared>')
    assert shown(llm.requests[0]).count("house rules") == 1


def test_long_runs_share_the_room(serving, llm):
    client, llm.default = serving(max_input_tokens=3000), by_worth
    long = (run_data("Refund", used("read", {}, f"{n} " * 50_000), answer=f"worth 0.{n}") for n in range(1, 9))
    ids = [client.create("support", data)["id"] for data in long]
    assert [run["id"] for run in client.rank(ids=ids[:3])["results"]] == ids[2::-1]
    assert len(shown(llm.requests[0])) < 9000
    with pytest.raises(InvalidInputError, match=r"8 runs are too large.*--judge-max-input-tokens"):
        client.rank(ids=ids)


def test_what_cannot_be_ranked_says_what_to_do(serving, llm):
    client = serving(daily_tokens=0)
    [alone] = group(client, [0.1], name="alone")
    group(client, [0.1] * 33, name="crowd")
    group(client, [0.1, 0.2], name="pair")
    for kind, complaint, arguments in [
        (NotFoundError, r"run\(group=", {"group": "unknown"}),
        (NotFoundError, "of the agent 'other'", {"group": "pair", "agent_id": "other"}),
        (NotFoundError, "otel-traj list", {"ids": [alone, "unknown"]}),
        (InvalidInputError, "Run the task again", {"group": "alone"}),
        (InvalidInputError, "two or more", {"ids": [alone, alone]}),
        (InvalidInputError, "33 runs are too many", {"group": "crowd"}),
        (InvalidInputError, "either a group or ids", {}),
        (UnavailableError, "daily cap", {"group": "pair"}),
    ]:
        with pytest.raises(kind, match=complaint):
            client.rank(**arguments)
    assert not llm.requests
    assert "OTEL_TRAJ_JUDGE_MODEL" in error_line("rank", "pair", "--url", serving(named=False).url)


def test_a_bad_answer_or_a_changed_run_stores_nothing(serving, llm):
    client = serving()
    ids = group(client, [0.1, 0.2])
    for scores in ([(1, 0.5)], [(1, 0.5), (1, 0.6)], [(1, 0.5), (3, 0.6)], [(1, 0.5), (2, 6)]):
        llm.script(says(json.dumps({"scores": [{"run": n, "reasoning": "", "score": s} for n, s in scores]})))
        with pytest.raises(UnavailableError, match=r"502.*Nothing was stored"):
            client.rank("task-17")
    llm.script(lambda request: client.update(ids[0], data={"task": "Another"}) and by_worth(request))
    with pytest.raises(UnavailableError, match="A run changed"):
        client.rank("task-17")
    assert [client.get(run)["rank_score"] for run in ids] == [None, None]


def test_the_command_and_the_async_client_rank(serving, llm):
    client, llm.default = serving(), by_worth
    worse, better = group(client, [0.1, 0.8])
    assert otel_traj("rank", "task-17", "--url", client.url).stdout.splitlines() == [
        f"0.80  {better}  Compared.",
        f"0.10  {worse}  Compared.",
    ]

    async def rank():
        async with AsyncClient(client.url) as other:
            return await other.rank("task-17")

    assert json.loads(otel_traj("rank", worse, better, "--json", "--url", client.url).stdout) == asyncio.run(rank())
