import json
import re

import pytest
from playwright.sync_api import expect

from otel_traj.errors import SetupError
from otel_traj.formats.exporters.registry import NAMES
from otel_traj_collector.settings.service import Settings
from support.spans import assistant, call, result, system, user
from support.stored_runs import ORG, run_data, said, used


def test_a_run_reads_from_its_task_to_its_sub_agent(shelf, tracing, page):
    history, priced = [system("Be brief."), user("Refund order 7")], {"gen_ai.response.model": "gpt-4o"}
    with tracing.agent():
        asks = assistant(None, call("c1", order=7), call("c2", "ask_billing"), reasoning="Look first.\n" + "x" * 200)
        tracing.chat(history, asks, tokens=(10_000, 1000), **priced)
        tracing.ran_tool("c1", result="No such order", error="No such order")
        with tracing.tool("c2", "ask_billing", result='{"refunded": true}'), tracing.agent("billing"):
            tracing.chat([user("Pay it back")], assistant("Paid."), tokens=(4000, 0), **priced)
        answered = [*history, asks, result("c1", "No such order"), result("c2", '{"refunded": true}')]
        tracing.chat(answered, assistant("It is **refunded**."), tokens=(10_000, 1000), **priced)
    run_id = shelf.send(tracing.spans)
    shelf.records.reward(ORG, run_id, 0.75)
    page.goto(shelf.url(run_id))

    gist, talk = page.locator("#gist"), page.locator("#conversation")
    expect(page.get_by_role("heading", level=1)).to_have_text("Refund order 7")
    expect(gist.locator("strong")).to_have_text("refunded")
    for fact in ("Final answer", "0.75", "24,000", "$0.08"):
        expect(gist).to_contain_text(fact)
    assert talk.locator(".entry").evaluate_all("all => all.map(each => each.className.slice(6))") == [
        *("system", "user", "assistant", "call failed", "call", "user", "assistant", "result", "assistant")
    ]
    expect(talk.locator(".call.failed .asked :is(dt, dd)")).to_have_text(["order", "7"])
    expect(talk.locator(".call.failed .returned")).to_have_text("No such order")
    expect(talk.locator(".result :is(dt, dd)")).to_have_text(["refunded", "true"])
    expect(talk.locator(".sub-agent")).to_contain_text("Paid.")
    expect(talk.locator(".system .prose")).to_be_hidden()
    expect(talk.locator(".assistant .aside .prose")).to_be_hidden()
    page.keyboard.press("e")
    expect(page.locator(":target")).to_contain_text("No such order")
    page.locator(".timeline .sub-agents rect").click()
    expect(page.locator(":target")).to_contain_text("Paid.")
    trace_id = f"{tracing.spans[0].context.trace_id:032x}"
    link = page.get_by_role("link", name="Open trace")
    expect(link).to_have_attribute("href", f"https://traces.example/t/{trace_id}?q={{}}")
    expect(page.locator("#similar")).to_contain_text("Matched by words")


def test_rewarding_tagging_downloading_and_deleting(shelf, page):
    run_id, secret = shelf.add(run_data("Refund order 7")), "sk-proj-" + "aB3dE6gH9" * 6
    page.goto(shelf.url(run_id, "?agent_id=support"))
    page.get_by_text("Add feedback").click()
    page.get_by_label("Comment").fill("Half a tho")
    page.keyboard.press("Escape")
    page.keyboard.press("r")
    page.keyboard.type("0,25")
    page.get_by_label("Tags", exact=True).fill(f"100%25 odd, {secret}")
    page.keyboard.press("Enter")
    expect(page.locator(".verdict")).to_contain_text("0.25 reward")
    page.get_by_label("Tags", exact=True).fill("good")
    page.get_by_label("Remove the tag 100%25 odd").click()
    expect(page.locator(".tag")).to_have_count(2)
    page.wait_for_load_state()
    expect(page.get_by_role("textbox", name="Comment")).to_have_value("Half a tho")
    expect(page.get_by_label("Tags", exact=True)).to_have_value("")
    stored = shelf.records.get(ORG, run_id)
    assert stored.tags == shelf.http.patch(f"/v1/trajectories/{run_id}", json={"tags": [secret, "good"]}).json()["tags"]
    assert (stored.reward, secret in stored.tags) == (0.25, False)

    page.get_by_text("Download", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("link", name="chat", exact=True).click()
    assert download.value.suggested_filename == f"{run_id}.chat.jsonl"
    assert json.loads(download.value.path().read_text())["messages"][0]["content"] == "Refund order 7"

    page.keyboard.press("Escape")
    page.get_by_role("link", name="Delete").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Delete this run?")
    assert shelf.records.get(ORG, run_id)
    page.get_by_role("button", name="Delete for good").dblclick()
    page.wait_for_url("**/?agent_id=support")
    assert shelf.http.post(shelf.url(run_id, "/delete")).headers["location"] == "/"
    assert shelf.http.get(shelf.url(run_id)).status_code == 404


def test_what_cannot_be_done_says_why_and_changes_nothing(shelf, tracing):
    with tracing.agent():
        tracing.tool_loop()
    run_id, free = shelf.send(tracing.spans), shelf.add({"anything": 1})

    def download(run_id, to):
        return shelf.http.get(shelf.url(run_id, f"/download?to={to}"))

    assert "as trl-kto: it has no reward." in download(run_id, "trl-kto").text
    assert "its data is free-form" in download(free, "chat").text
    assert "a preference pair takes two runs" in download(run_id, "trl-dpo").text
    altered = shelf.add({"turns": [run_data("Hi")["turns"][0] | {"fidelity": "altered"}]})
    assert "to=chat&amp;inexact=true" in download(altered, "chat").text
    assert download(altered, "chat&inexact=true").json()["messages"][0]["content"] == "Hi"
    shelf.http.post(shelf.url(run_id, "/labels"), data={"reward": "1"})
    assert [to for to in (*NAMES, "csv") if download(run_id, to).status_code != 200] == ["trl-dpo", "csv"]
    for form in [*({"reward": text} for text in ("nan", "1e999", "1,000", "1_0")), {"reward": "2", "add": "x" * 513}]:
        refused = shelf.http.post(shelf.url(run_id, "/labels"), data=form)
        assert (refused.status_code, f'name="reward" value="{form["reward"]}"' in refused.text) == (422, True)
    shelf.http.post(shelf.url(run_id, "/labels"), data={"reward": "0", "shown_reward": "0"})
    assert (shelf.records.get(ORG, run_id).reward, shelf.records.get(ORG, run_id).tags) == (1, [])
    shelf.http.post(shelf.url(run_id, "/labels"), data={"reward": ""})
    assert shelf.records.get(ORG, run_id).reward is None


def test_keys_step_through_the_lists_filters_or_its_search(shelf, page):
    tasks = [("Oldest kettle", "support"), ("Elsewhere kettle", "sales"), ("Newest lamp", "support")]
    oldest, elsewhere, newest = (shelf.add(run_data(task), agent) for task, agent in tasks)
    page.goto(shelf.url(newest, "?agent_id=support"))
    page.keyboard.press("j")
    page.wait_for_url(shelf.url(oldest, "?agent_id=support"))
    page.keyboard.press("j")
    expect(page.get_by_role("status")).to_have_text("This is the last run in the list.")
    page.wait_for_load_state()
    page.keyboard.press("k")
    page.wait_for_url(shelf.url(newest, "?agent_id=support"))

    step = shelf.http.get(shelf.url(oldest, "/next?q=oldest+kettle"))
    assert step.headers["location"] == f"/trajectories/{elsewhere}?q=oldest+kettle&rank=1"


def test_a_running_run_refreshes_and_follows_its_successor(shelf, tracing, page):
    history = [user("Where is order 7?")]
    with tracing.agent():
        for number in range(2):
            asks = assistant(None, call(f"c{number}", order=7))
            tracing.chat(history, asks)
            history += [asks, result(f"c{number}", "shipped")]
        tracing.chat(history, assistant("It has shipped."))
    # A run is named after its first call, which here arrives last.
    early = shelf.send(tracing.spans[1:2])
    page.goto(shelf.url(early))
    expect(page.locator("#gist")).to_contain_text("running")
    shelf.send(tracing.spans[2:3])
    expect(page.locator("#conversation")).to_contain_text("It has shipped.")
    expect(page.locator("#conversation .call .returned")).to_have_text(["shipped", "shipped"])
    final = shelf.send(tracing.spans)
    expect(page.locator("#gist")).to_contain_text("Final answer")
    assert early != final
    assert page.url == shelf.url(final)


def test_all_of_a_long_run_and_of_a_large_result_can_be_reached(shelf, page):
    large = "".join(f"line {number}\n" for number in range(50_000))
    turns = [{"messages": used("work", {"n": n}, large if n == 0 else f"did {n}", n == 140)} for n in range(150)]
    page.goto(shelf.url(shelf.add({"turns": turns})))
    expect(page.locator(".entry")).to_have_count(120)
    page.locator("#e0").get_by_text("Show more").click()
    assert shelf.http.get(page.locator(".cut a").get_attribute("href")).text == large
    page.locator("[data-more]").click()
    expect(page.locator(".entry")).to_have_count(150)
    page.keyboard.press("e")
    expect(page.locator(":target")).to_contain_text("did 140")
    expect(page.locator(":target")).to_be_in_viewport()
    page.wait_for_load_state()  # A page that is still loading moves the focus to its target.
    page.get_by_label("Go to step").fill("131")
    page.keyboard.press("Enter")
    expect(page.locator(".entry").first).to_contain_text("did 130")


def test_runs_of_any_shape_render(shelf, tracing):
    def shown(run_id):
        for address in (shelf.url(run_id, "/similar"), shelf.comparison(run_id, run_id), shelf.url(run_id)):
            text = shelf.http.get(address).raise_for_status().text
        return text

    with tracing.agent():
        tracing.chat(None, None)
    assert "Content capture is probably off" in shown(shelf.send(tracing.spans))
    deep = json.loads("[" * 200 + '"bottom"' + "]" * 200)
    odd = {"metadata": {"trace_ids": [1, ".."], "models": 3, "duration_ns": "x"}, "turns": "bottom", "outcome": []}
    for data in ({"deep": deep}, odd, {"turns": [{"items": "bottom", "keys": [{"items": 1}, {"items": None}]}]}):
        assert "bottom" in shown(shelf.add(data))
    assert "holds no messages" in shown(shelf.add({}))
    picture = {"type": "media", "modality": "image", "mime_type": "image/png", "size_bytes": 9000}
    first = [said("user", "Before", context=True), {"role": "user", "content": [picture]}]
    turns = [
        {"messages": [*first, *used("pay", {}, "Error: no funds")], "start_time": "never", "duration_ns": 10**30},
        {"history_rewritten": True, "error": {"type": "RateLimit", "message": "Slow down"}},
    ]
    text = shown(shelf.add({"turns": turns}))
    for words in ("<b>Context</b>", "image/png · 9,000 bytes", "looks like an error", "rewrote its", "RateLimit: Slow"):
        assert words in text
    assert "1 likely error" in shown(shelf.add({"turns": turns[:1]}))


def test_a_failed_tool_that_ran_a_sub_agent_is_failed_everywhere(shelf, tracing):
    for error, returned in (("Billing is down", "Try later."), ("Billing is down", None), (None, "Error: no funds")):
        tracing.spans.clear()
        asks = assistant(None, call("c1", "ask_billing"))
        with tracing.agent():
            tracing.chat([user("Refund")], asks)
            with tracing.tool("c1", "ask_billing", error=error, result=returned), tracing.agent("billing"):
                tracing.chat([user("Pay it back")], assistant("Trying."))
            if returned:
                tracing.chat([user("Refund"), asks, result("c1", returned)], assistant("Sorry."))
        html = shelf.http.get(shelf.url(shelf.send(tracing.spans))).text
        assert re.findall(r'<rect [^>]*class="(\w*)"', html.partition('<svg class="tools"')[2]) == ["failed"], returned
        assert len(re.findall(r'class="entry \w+ failed"', html)) == 1, returned


def test_what_was_typed_shows_as_typed_and_every_text_has_a_raw_view(shelf, page):
    code = "Is 2*3*4 in __init__.py?\ndef f():\n    return  1\n\n  C:\\*.txt &amp; (a+b)*(c)*(d) src/**/*.py a/**/b"
    asked = f"# {code} **now** `x`"
    messages = [said("system", asked), said("user", asked), said("user", '{"a":  1}'), said("assistant", code)]
    messages += [*used("look", {}, "plain"), said("assistant", "**`f`**: *fine*.\n\n3. three\n7. seven")]
    page.goto(shelf.url(shelf.add({"turns": [{"messages": messages}]})))
    talk = page.locator("#conversation")
    assert talk.locator(".user .prose").all_inner_texts() == [asked, '{"a":  1}']
    assert talk.locator("#e3 .prose").inner_text() == code
    expect(talk.locator("strong, em")).to_have_text(["f", "fine"])
    assert talk.locator("li").evaluate_all("all => all.map(each => each.value)") == [3, 7]
    raw = [shelf.http.get(link.get_attribute("href")).text for link in talk.locator("a[href*='/text/']").all()]
    assert raw[:-1] == [asked, asked, '{"a":  1}', code, "{}", "plain"]


def test_steps_name_their_model_only_if_the_run_has_several(shelf):
    for models, count in ((["large", "large"], 0), (["large", "small"], 1)):
        turns = [{"model": model, "messages": [said("assistant", "Hi")]} for model in models]
        head, _, talk = shelf.http.get(shelf.url(shelf.add({"turns": turns}))).text.partition('id="conversation"')
        assert (head.count("<bdi>large"), talk.partition("<aside")[0].count("<bdi>large")) == (1, count)


@pytest.mark.parametrize(
    "template",
    ["http://a/t", "javascript:{trace_id}", "/{trace_id}", "http://{trace_id}", "http://u:p@a/{trace_id}", "http://["],
)
def test_a_bad_trace_url_stops_the_start(template):
    with pytest.raises(SetupError, match="--trace-url"):
        Settings(trace_url=template)
