"""`simulate`, against scripted models that repeat the record, differ from it and leave it."""

import json
import os
import signal
from itertools import islice

import msgspec
import pytest

from otel_traj import Client
from otel_traj.document.scores import wilson_interval
from otel_traj.pipeline import convert_spans
from otel_traj_collector.demo.rollouts import ROLLOUTS, _attempt, open_model
from support import needs
from support.cli import started
from support.cli_in_process import error_line, otel_traj
from support.llm import Answer, ScriptedServer, json_answer
from support.llm_openai import completion, error, reply, tool_call
from support.tries import call, run
from support.waiting import wait_for

LOOK, REFUND, MAIL = call("get_order", "paid", id=7), call("refund", "refunded", id=7), call("send_mail", to="a")
LOOK_AGAIN, CANCEL = call("get_order", "paid back", id=7), call("cancel", "cancelled", id=7)


@pytest.fixture(autouse=True)
def _own_state(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def file_of(tmp_path):
    def write(*runs):
        (path := tmp_path / "runs.jsonl").write_bytes(b"\n".join(map(msgspec.json.encode, runs)))
        return path

    return write


@pytest.fixture
def simulate(llm):
    def command(*arguments, model="small", exit_code=0, env=None):
        options = "--model", model, "--base-url", llm.url, "--json"
        return json.loads(otel_traj("simulate", *arguments, *options, exit_code=exit_code, env=env).stdout)

    return command


def does(*calls):
    return reply(tool_calls=[tool_call("new", tool, json.dumps(arguments)) for tool, arguments, _ in calls])


def plays(*calls, answer="Finished"):
    """Makes these calls in turn, whatever the run."""

    def respond(request):
        done = sum(message["role"] == "tool" for message in request.json["messages"])
        return (does(calls[done]) if done < len(calls) else reply(answer))(request)

    return respond


def first_try(report):
    return report["runs"][0]["tries"][0]


def results(request):
    return [message["content"] for message in request.json["messages"] if message["role"] == "tool"]


def of_user(user, trajectory):
    trajectory.data["metadata"]["user_id"] = user
    return trajectory


def test_a_model_that_repeats_the_demo_is_the_same_in_every_run(captured, llm, simulate, file_of):
    with open_model(None) as model:
        for rollout in ROLLOUTS[::2]:
            _attempt(model, *rollout)
    runs = [msgspec.to_builtins(each) for each in convert_spans(captured.spans)]
    for turn in (turn for each in runs for turn in each["data"]["turns"] if turn["thread"] == "main"):
        said = next((message for message in turn["messages"] if message["role"] == "assistant"), None)
        text = "".join(part["text"] for part in said["content"]) if said else None
        llm.script(reply(text, tool_calls=said.get("tool_calls")) if said else error(400, "No."))
    report = simulate(file_of(*runs))
    assert [each["outcome"] for each in report["runs"]] == ["same"] * len(ROLLOUTS[::2])
    assert {each["tries"][0]["deciding_step"] for each in report["runs"] if each["deciding_step"]} == {"wrong"}
    assert report["runs_with_inferred_tools"] == 0
    assert "stream" not in llm.requests[-1].json
    assert len(convert_spans(captured.spans)) == len(runs)


def test_a_model_that_repeats_tau_bench_is_sent_the_recorded_prompts(llm, simulate, file_of):
    with needs.shared("public/tau-bench/airline.jsonl").open() as lines:
        logs = [json.loads(line) for line in islice(lines, 4)]
    asked = [(log["messages"], at) for log in logs for at, m in enumerate(log["messages"]) if m["role"] == "assistant"]
    llm.script(*(reply(log[at]["content"], tool_calls=log[at].get("tool_calls")) for log, at in asked))
    report = simulate(file_of(*logs))
    assert [each["outcome"] for each in report["runs"]] == ["same"] * 4
    sent = [[message["content"] or "" for message in request.json["messages"]] for request in llm.requests]
    assert sent == [[message["content"] or "" for message in log[:at]] for log, at in asked]
    tools = {tool["function"]["name"]: tool["function"]["parameters"] for tool in llm.requests[0].json["tools"]}
    assert tools["get_user_details"]["properties"] == {"user_id": {"type": "string"}}
    assert report["runs_with_inferred_tools"] == 4


@pytest.mark.parametrize(
    ("calls", "outcome", "seen", "detail"),
    [
        ([MAIL, REFUND], "same", ["ok", "refunded"], ""),
        ([call("refund", id=7.0, note=None), LOOK_AGAIN, MAIL], "same", ["refunded", "paid back", "ok"], ""),
        ([LOOK, LOOK, REFUND], "different", ["paid", "paid", "refunded"], 'Missing: send_mail {"to":"a"}.'),
        ([CANCEL], "different", ["cancelled"], 'Extra: cancel {"id":7}. Missing: refund'),
        ([CANCEL, LOOK], "different", ["cancelled"], "No recorded result fits get_order"),
        ([MAIL, LOOK], "left", ["ok"], 'No recorded result fits get_order {"id":7}.'),
        ([REFUND, REFUND], "left", ["refunded"], "No recorded result fits refund"),
        ([call("refund", id=8)], "left", [], 'No recorded result fits refund {"id":8}.'),
        ([LOOK] * 20, "left", ["paid"] * 14, "had not ended after 15 calls"),
    ],
)
def test_calls_are_answered_only_in_the_state_that_was_recorded(llm, simulate, file_of, calls, outcome, seen, detail):
    llm.default = plays(*calls)
    found = first_try(simulate(file_of(run(1, LOOK, REFUND, LOOK_AGAIN, MAIL), run(0, CANCEL)), "-n", 1))
    assert (found["outcome"], results(llm.requests[-1])) == (outcome, seen)
    assert detail in found["detail"]


def test_a_read_beside_a_change_gets_neither_the_earlier_nor_the_later_result(llm, simulate, file_of):
    llm.script(does(LOOK, REFUND))
    assert first_try(simulate(file_of(run(1, LOOK, REFUND, LOOK_AGAIN))))["outcome"] == "left"


def test_a_repeated_call_gets_its_results_in_turn_and_a_thought_may_be_reworded(llm, simulate, file_of):
    polls = call("get_job", "waiting"), call("get_job", "done")
    llm.default = plays(call("think", thought="Let me see"), *polls, polls[1])
    report = simulate(file_of(run(1, *polls, call("think", "noted", thought="All is well"))))
    assert (first_try(report)["outcome"], results(llm.requests[-1])) == ("same", ["noted", "waiting", "done", "done"])


@pytest.mark.parametrize(
    ("ours", "theirs", "labels", "outcome"),
    [
        ("ann", "ann", {}, "same"),
        ("ann", "bob", {}, "left"),
        (None, "bob", {}, "left"),
        ("ann", None, {}, "left"),
        (None, None, {"group": "another"}, "left"),
        (None, None, {"agent": "another"}, "left"),
    ],
)
def test_only_the_same_users_tries_of_the_task_answer(llm, simulate, file_of, ours, theirs, labels, outcome):
    llm.default = plays(call("get_address"))
    other = of_user(theirs, run(1, call("get_address", "12 Private Lane"), **labels))
    assert first_try(simulate(file_of(of_user(ours, run(1, LOOK)), other), "-n", 1))["outcome"] == outcome
    assert (b"Private Lane" in llm.requests[-1].body) == (outcome == "same")


@pytest.mark.parametrize(
    ("answers", "outcome"),
    [
        ([reply("Which order number should I refund?"), does(REFUND), reply("Fine")], "same"),
        ([reply("Which order number shall I refund, 5 or 6?")], "left"),
        ([reply("What is your date of birth?")], "left"),
        ([does(REFUND), reply("Which order number shall I refund, 7 or 8?")], "left"),
    ],
)
def test_the_users_next_message_is_played_only_where_it_fits(llm, simulate, file_of, answers, outcome):
    messages = [
        {"role": "user", "content": "My money back"},
        {"role": "assistant", "content": "Which order number shall I refund, 7 or 8?"},
        {"role": "user", "content": "Number seven"},
        {"role": "assistant", "tool_calls": [tool_call("c", "refund", '{"id": 7}')]},
        {"role": "tool", "tool_call_id": "c", "content": "refunded"},
        {"role": "assistant", "content": "Done"},
    ]
    llm.script(*answers)
    assert first_try(simulate(file_of({"messages": messages})))["outcome"] == outcome
    assert (b"Number seven" in llm.requests[-1].body) == (outcome == "same")


@pytest.mark.parametrize(
    ("calls", "verdict"),
    [([REFUND], "right"), ([call("refund", id=8)], "wrong"), ([call("refund", id=9)], "wrong"), ([], "wrong"),
     ([call("get_policy")], "unknown")],
)  # fmt: skip
def test_the_deciding_step_is_held_against_the_successes(llm, simulate, file_of, calls, verdict):
    llm.default = plays(LOOK, *calls)
    failed, passed = run(0, LOOK, call("refund", "wrong one refunded", id=8)), run(1, LOOK, REFUND)
    report = simulate(file_of(failed, passed), "--from-step", "deciding")
    assert (report["runs"][0]["from_turn"], results(llm.requests[0])) == (1, ["paid"])
    assert (first_try(report)["deciding_step"], report["deciding_steps"][verdict]["count"]) == (verdict, 1)
    assert report["skipped"] == [{"id": passed.id, "reason": "it did not fail"}]


@pytest.mark.parametrize(("calls", "verdict"), [([REFUND], "right"), ([CANCEL], "wrong"), ([], "unknown")])
def test_doing_nothing_does_not_mend_a_wrong_call(llm, simulate, file_of, calls, verdict):
    llm.default = plays(*calls)
    assert first_try(simulate(file_of(run(0, CANCEL), run(1, REFUND)), "-n", 1))["deciding_step"] == verdict


@pytest.mark.parametrize(("inner", "outcome"), [(LOOK, "same"), (REFUND, "different")])
def test_a_call_to_a_sub_agent_is_a_change_only_if_the_sub_agent_made_one(llm, simulate, file_of, inner, outcome):
    llm.default, outer, sub = plays(MAIL), run(1, call("ask_clerk", question="Order 7"), MAIL), run(1, inner)
    outer.data["turns"][1:1] = [turn | {"thread": "sub-1", "parent_tool_call_id": "c0"} for turn in sub.data["turns"]]
    assert first_try(simulate(file_of(outer)))["outcome"] == outcome


def test_a_run_that_ends_on_a_call_is_not_ended_by_an_earlier_one_like_it(llm, simulate, file_of):
    looping = run(0, LOOK, LOOK, LOOK)
    del looping.data["turns"][-1]
    llm.default = plays(call("get_policy"), *[LOOK] * 9)
    found = first_try(simulate(file_of(looping, run(0, call("get_policy"))), "-n", 1))
    assert (found["outcome"], found["used"]["calls"]) == ("same", 4)


def test_ctrl_c_keeps_the_reply_that_is_under_way(llm, simulate, file_of):
    def interrupt(request):
        os.kill(os.getpid(), signal.SIGINT)
        wait_for(lambda: signal.getsignal(signal.SIGINT) == signal.SIG_DFL)
        return does(LOOK)(request)

    llm.script(interrupt)
    llm.default, path = plays(LOOK), file_of(run(1, LOOK))
    assert simulate(path, exit_code=1)["stopped"] == "It was interrupted."
    assert simulate(path)["reused_calls"] == 1


def test_filters_choose_stored_runs_and_the_others_of_the_task_still_answer(service, llm, simulate):
    failed = run(0, LOOK, CANCEL, agent="simulated")
    with Client(service.url) as client:
        client.import_(map(msgspec.to_builtins, [failed, run(1, LOOK, REFUND, agent="simulated")]))
    llm.default = plays(LOOK, REFUND)
    for chosen in (["--agent", "simulated", "--result", "failed"], [failed.id[:19]]):
        [found] = simulate(*chosen, "--url", service.url)["runs"]
        assert (found["id"], found["outcome"], found["tries"][0]["deciding_step"]) == (failed.id, "different", "right")
    options = "--model", "m", "--dry-run", "--url", service.url
    assert "No run at" in error_line("simulate", "--recorded-model", "none", *options)


def test_cost_latency_and_intervals(llm, simulate, file_of):
    runs = [run(1, group=f"task-{number}") for number in range(8)]
    for turn in (each.data["turns"][0] for each in runs):
        turn.update(model="gpt-4o", input_tokens=11, output_tokens=7, duration_ns=10**12)
    llm.default = reply("Finished")
    report = simulate(path := file_of(*runs), "--tries", 3, "--concurrency", 4, model="gpt-4o-mini")
    assert report["calls"] == 24
    assert report["rates"]["same"] == {"count": 24, "tries": 24, "rate": 1, "interval": list(wilson_interval(1, 8))}
    cost, latency = (report["against_original"][name] for name in ("cost_usd", "duration_ns"))
    assert [cost["ratio"], *cost["interval"]] == pytest.approx([0.06] * 3)
    assert report["cost_usd"] == pytest.approx(24 * cost["simulated"])
    assert 0 < latency["simulated"] < latency["original"] == 10**12
    shown = otel_traj("simulate", path, "--model", "gpt-4o-mini", "--base-url", llm.url, "--tries", 3).stdout
    for words in ("3 same effects", "24  100% (68-100%)", "0.06 times (0.06-0.06)", "no proof of a gain"):
        assert words in shown


def test_a_server_that_ignores_tools_is_pointed_out(llm, file_of):
    command = "simulate", file_of(run(1, LOOK)), "--model", "small", "--base-url", llm.url, "--fresh"
    for model, is_said in ((plays(), True), (plays(LOOK), False)):
        llm.default = model
        assert ("never called a tool" in otel_traj(*command).stdout) == is_said


def test_a_dry_run_sends_nothing_and_a_capped_one_resumes(llm, simulate, file_of, tmp_path):
    llm.default, path = plays(LOOK, REFUND), file_of(run(1, LOOK, REFUND))
    expected = simulate(path, "--dry-run", "--tries", 2, "--price", "1000000,0")
    assert (expected["calls"], expected["cost_usd"], llm.requests) == (6, expected["input_tokens"], [])
    capped = simulate(path, "--tries", 2, "--max-calls", 4, exit_code=1)
    assert ([each["outcome"] for each in capped["runs"][0]["tries"]], len(llm.requests)) == (["same", "unfinished"], 4)
    assert (capped["rates"]["same"]["tries"], "--max-calls" in capped["stopped"]) == (1, True)
    assert simulate(path, "--dry-run", "--tries", 2)["calls"] == 2
    assert b"get_order" in (saved := tmp_path / "state/otel-traj/simulate.sqlite").read_bytes()
    assert (simulate(path, "--tries", 2)["outcomes"]["same"], len(llm.requests)) == (2, 6)
    assert b"get_order" not in saved.read_bytes()
    kept = "--replies", tmp_path / "kept"
    assert [simulate(path, *kept)["calls"] for _ in range(2)] == [3, 0]
    (prompt := tmp_path / "system.txt").write_text("Be brief.")
    for change in (["--fresh"], ["--set", "temperature=0"], ["--system-file", prompt]):
        assert simulate(path, *kept, *change)["calls"] == 3
    assert llm.requests[-1].json["messages"][0] == {"role": "system", "content": "Be brief."}
    assert simulate(path, *kept, model="another")["calls"] == 3


def test_the_default_cap_on_money_stops_it(llm, simulate, file_of):
    llm.default = json_answer(completion("Fine", usage={"prompt_tokens": 1_100_000, "completion_tokens": 0}))
    report = simulate(file_of(run(1)), "--tries", 5, model="gpt-4o", exit_code=1)
    assert (len(llm.requests), "--max-cost" in report["stopped"]) == (2, True)


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_model_that_writes_all_that_it_may_stays_within_the_cap(llm, simulate, file_of, concurrency):
    def endless(request):
        body = completion("On and on", usage={"prompt_tokens": 5, "completion_tokens": request.json["max_tokens"]})
        body["choices"][0]["finish_reason"] = "length"
        return json_answer(body)

    llm.default = endless
    options = "--tries", 9, "--price", "1,10", "--max-cost", 0.4, "--concurrency", concurrency
    report = simulate(file_of(run(1)), *options, exit_code=1)
    assert 0.16 < report["cost_usd"] <= 0.4
    assert (report["outcomes"]["unfinished"], "--max-cost" in report["stopped"]) == (9, True)


def test_rate_limits_are_waited_out_and_each_request_counts_against_the_cap(llm, simulate, file_of):
    llm.script(*[json_answer({"error": {"message": "Slow down."}}, 429, {"retry-after": "0.01"})] * 6)
    llm.default, path = reply("Done"), file_of(run(1))
    assert (simulate(path, "--max-calls", 2, exit_code=1)["calls"], len(llm.requests)) == (2, 2)
    report = simulate(path)
    assert (report["calls"], first_try(report)["outcome"]) == (5, "same")


def test_a_request_that_hangs_ends_only_its_try(llm, simulate, file_of):
    llm.script(Answer([llm.gate()]), reply("Done"))
    report = simulate(file_of(run(1), run(1)), "--timeout", "1s")
    assert [each["outcome"] for each in report["runs"]] == ["error", "same"]


def test_a_redirect_is_not_followed(llm, simulate, file_of):
    with ScriptedServer(reply("Done")) as elsewhere:
        llm.default = Answer([], 307, {"location": f"{elsewhere.url}/chat/completions"})
        assert ("307" in simulate(file_of(run(1)), exit_code=1)["stopped"], elsewhere.requests) == (True, [])


def test_the_report_shows_the_answers_of_runs_that_change_nothing(llm, file_of):
    llm.script(reply("Berlin"), reply(""), reply("No"))
    path = file_of(run(1), run(1), run(1, REFUND, group="refund"))
    shown = " ".join(otel_traj("simulate", path, "--model", "small", "--base-url", llm.url).stdout.split())
    for words in ("same effects (none)", "It answered: Berlin Recorded: Done", "It ended without an answer"):
        assert words in shown
    assert "changed state, in 1 try same effects 0 " in shown


@pytest.mark.parametrize(("calls", "outcome"), [([REFUND], "same"), ([LOOK], "left")])
def test_a_statement_in_other_words_fits_only_after_a_change(llm, simulate, file_of, calls, outcome):
    llm.default = plays(*calls, answer="All settled")
    found = first_try(simulate(file_of(run(1, *calls, said=["Order seven is seen to"]))))
    assert (found["outcome"], found["assumed_messages"]) == (outcome, int(outcome == "same"))


SCHEMA = {"type": "object"}
FORMAT = {"response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": SCHEMA}}}


@pytest.mark.parametrize(
    ("recorded", "options", "sent"),
    [
        ({"max_output_tokens": 300, "stop_sequences": ["END"], "seed": 1}, [], {"max_tokens": 300, "stop": ["END"]}),
        ({"max_tokens": 300}, ["--set", "max_completion_tokens=9"], {"max_completion_tokens": 9}),
        ({"reasoning": {"effort": "low"}}, [], {"reasoning_effort": "low"}),
        ({"text": {"format": {"type": "json_schema", "schema": SCHEMA}}}, [], FORMAT),
        ({"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}}, [], FORMAT),
        ({"response_mime_type": "application/json", "response_schema": {"type": "OBJECT"}}, [], FORMAT),
        ({"tool_config": {"functionCallingConfig": {"mode": "ANY"}}}, [], {"tool_choice": "required"}),
    ],
)
def test_the_settings_of_every_api_are_kept(llm, simulate, file_of, recorded, options, sent):
    llm.default, logged = reply("Done"), run(1, LOOK)
    logged.data["turns"][0].update(settings=recorded, model="small")
    simulate(file_of(logged), *options)
    assert {
        key: value for key, value in llm.requests[0].json.items() if key not in ("model", "messages", "tools")
    } == sent


def test_an_image_is_not_priced_by_the_length_of_its_base64(simulate, file_of):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 300_000}}
    assert 1000 < simulate(file_of(run(1, ask=[image])), "--dry-run")["input_tokens"] < 2000


@pytest.mark.parametrize(
    ("result", "runs"), [("Paid by [REDACTED:card]", 2), ("[REDACTED:card] [cut from 99 characters]", 1)]
)
def test_redacted_text_is_no_reason_to_leave_a_run_out(llm, simulate, file_of, result, runs):
    llm.default, altered = plays(LOOK), run(1, call("get_order", result, id=7))
    altered.data["turns"][1]["fidelity"] = "altered"
    report = simulate(file_of(altered, run(1, LOOK)))
    assert (report["outcomes"]["same"], report["runs"][0]["redacted"]) == (runs, runs == 2)


@pytest.mark.slow
def test_it_resumes_after_a_kill(llm, simulate, file_of, tmp_path):
    llm.script(does(LOOK), Answer([llm.gate()]))
    llm.default, path = plays(LOOK, REFUND), file_of(run(1, LOOK, REFUND))
    replies = "--replies", tmp_path / "replies"
    with started("simulate", path, "--model", "small", "--base-url", llm.url, *replies) as process:
        wait_for(lambda: len(llm.requests) == 2)
        process.send_signal(signal.SIGKILL)
    report = simulate(path, *replies)
    assert (report["reused_calls"], report["calls"], first_try(report)["outcome"]) == (1, 2, "same")


def test_a_refused_request_counts_in_no_rate_and_a_refused_key_stops_all(llm, simulate, file_of):
    path = file_of(run(1), run(1), run(1), run(1))
    llm.script(error(400, "Too long."), reply("Done"), error(401, "Who?"))
    report = simulate(path, exit_code=1)
    assert [each["outcome"] for each in report["runs"]] == ["error", "same", "unfinished", "unfinished"]
    assert (report["rates"]["same"]["tries"], "OTEL_TRAJ_SIMULATE_API_KEY" in report["stopped"]) == (1, True)


def test_runs_go_only_to_a_named_endpoint_and_a_key_only_to_its_own(llm, file_of):
    llm.default, ours = reply("Done"), {"OTEL_TRAJ_SIMULATE_API_KEY": "ours"}
    command = "simulate", file_of(run(1)), "--model", "small", "--fresh"
    # Should a default address ever be used, the request would come here and not leave the machine.
    assert "--base-url" in error_line(*command, env={"OPENAI_API_KEY": "theirs", "https_proxy": llm.url})
    assert "Nothing was sent" in otel_traj(*command, "--dry-run").stdout
    for options, env, key in [
        ([], {"OPENAI_BASE_URL": llm.url}, "theirs"),
        (["--base-url", llm.url], {"OPENAI_BASE_URL": f"{llm.url}/other"}, "none"),
        ([], {"OTEL_TRAJ_SIMULATE_BASE_URL": llm.url} | ours, "ours"),
        (["--endpoint", llm.url], {"OTEL_TRAJ_SIMULATE_BASE_URL": f"{llm.url}/other"} | ours, "none"),
    ]:
        otel_traj(*command, *options, env={"OPENAI_API_KEY": "theirs"} | env)
        request = llm.requests.pop()
        headers = {name.lower(): value for name, value in request.headers.items()}
        assert (request.path, headers["authorization"], llm.requests) == ("/chat/completions", f"Bearer {key}", [])


def test_runs_that_cannot_be_simulated_are_counted_with_their_reason(simulate, file_of):
    inexact, silent, searching = run(1), run(1), run(1)
    inexact.data["turns"][0]["fidelity"] = "altered"
    silent.data["turns"][0]["messages"] = []
    searching.data["tools"] = [{"name": "web_search", "type": "web_search"}]
    path = file_of(inexact, silent, searching, run(1))
    reasons = [each["reason"] for each in simulate(path, "--dry-run")["skipped"]]
    for reason, words in zip(reasons, ["not exactly", "not recorded", "not a function"], strict=True):
        assert words in reason
    assert simulate(path, "--dry-run", "--allow-inexact")["runs"] == 2
    assert "it has no step 3" in error_line("simulate", path, "--model", "m", "--dry-run", "--from-step", 3)


@pytest.mark.parametrize(
    "option",
    [("--max-cost", "nan"), ("--price", "1"), ("--from-step", "0"), ("--set", "model=x"), ("--tools-file", __file__)],
)
def test_a_bad_option_is_named(option):
    assert option[0] in otel_traj("simulate", "--model", "m", "--dry-run", *option, exit_code=2).stderr
