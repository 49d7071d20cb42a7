import itertools
import re
import time
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from otel_traj_collector.web.markdown import Markdown
from support.stored_runs import said, used

HOSTILE = (
    "'\"></title></svg></pre><script>alert(1)</script><img class=planted src=x onerror=alert(2)> \u202eRTL &#x202e; "
    "[a](javascript:alert(3)) ![b](http://127.0.0.1:9/b.png) [c](https://site.example/) {{7*7}}\0" + "W" * 150
)


def hostile_run(shelf, salt):
    text, failure = HOSTILE, {"type": HOSTILE, "message": HOSTILE}
    parts = [
        {"type": "reasoning", "text": text},
        {"type": "text", "text": f"{text}\n\n|a|b|\n|-:|:-:|\n|1|2|\n\n```{text}\ncode\n```"},
        {"type": "text", "text": text, "refusal": True},
        {"type": "media", "modality": text, "mime_type": text, "uri": text},
        {"type": "other", "kind": text, "value": {text: [text]}},
    ]
    turn = {"model": text, "agent": text, "start_time": "2026-01-01T00:00:00Z", "duration_ns": 10**9}
    turn["tool_runs"] = [{"name": text, "start_time": "2026-01-01T00:00:01Z", "duration_ns": 10**9}]
    messages = [said("system", text), said("user", text, context=True), said("user", text, name=text)]
    messages += [{"role": "assistant", "content": parts}, *used(text + salt, {text: text}, text, True)]
    below = {"thread": text, "parent_tool_call_id": "call-1", "messages": [said("assistant", text)], "error": failure}
    metadata = dict.fromkeys(("stop_reason", "conversation_id", "user_id", "group"), text)
    metadata |= {name: [text] for name in ("tools_used", "models", "trace_ids", "recalled_ids", "gaps")}
    metadata |= {"error": failure, "metrics": {text: 1}, "attributes": {text: text}, "status": "failed"}
    data = {"turns": [turn | {"messages": messages}, turn | below], "metadata": metadata, text: text}
    run_id = shelf.add(data | {"tools": [{"name": text, "type": text}]}, text, tags=[text])
    with shelf.service.backend.database.autocommit() as connection:
        connection.execute(
            "UPDATE otel_traj.trajectories SET searchable_summary = task, lessons = ARRAY[task], "
            "score_reasoning = task, processing_error = task"
        )
    return run_id


def test_hostile_text_in_every_field_stays_text_on_every_page(shelf, page):
    a, b, free = hostile_run(shelf, "a"), hostile_run(shelf, "b"), shelf.add({HOSTILE: [{HOSTILE: HOSTILE}, HOSTILE]})
    query = "?" + urlencode({"q": HOSTILE, "agent_id": HOSTILE})
    own = [shelf.url(a, query), shelf.url(a, "/similar"), shelf.url(a, "/delete"), shelf.url(free)]
    own.append(shelf.comparison(a, b))
    dialogs = []
    page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
    page.set_viewport_size({"width": 390, "height": 800})
    for address in [*own, *(shelf.service.url + path for path in ("/", f"/{query}", "/overview", f"/overview{query}"))]:
        assert page.goto(address).status == 200
        if address == own[0]:
            expect(page.locator("#similar li").first).to_be_attached()
        text = page.locator("main").text_content()
        assert "<script>alert(1)" in text, address
        assert page.locator(".planted, main img, body script, [onerror], [style]").count() == 0, address
        for href, rel in page.locator("main a").evaluate_all("all => all.map(a => [a.getAttribute('href'), a.rel])"):
            assert re.match("[/#?]", href) or (href, rel) == ("https://site.example/", "noopener noreferrer")
        assert ("\u202e" in text + page.title(), "[U+202E]" in text) == (False, True), address
        page.locator("details:not(.menu)").evaluate_all("all => all.forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 390, address
    assert dialogs == []
    whole = shelf.http.get(shelf.url(a, "/text/0"))
    assert (whole.text, whole.headers["content-type"]) == (HOSTILE, "text/plain; charset=utf-8")


def test_a_form_sends_back_the_bidi_controls_that_the_page_spells_out(shelf, page):
    agent = "\u2067agent\u2069"
    run_id = shelf.add({"turns": [{"messages": [said("user", "Hi")]}] * 121}, agent)
    page.goto(shelf.url(run_id, f"?{urlencode({'agent_id': agent})}"))
    expect(page.locator("#conversation [name=agent_id]")).to_have_value(agent)
    page.keyboard.press("u")
    expect(page.locator("td.agent")).to_have_text("[U+2067]agent[U+2069]")
    expect(page.locator("#filter-agent_id")).to_have_value(agent)


@pytest.mark.parametrize("target", ["javascript:x", "JaVa&#83;cript:x", "data:text/html,x", "//a.example", "/x", "#x"])
def test_markdown_links_only_to_the_web_and_to_mail(target):
    html = Markdown()(f"[no]({target}) <{target}> [yes](mailto:a@b.example)")
    assert re.findall(r'href="([^"]*)"', html) == ["mailto:a@b.example"]


@pytest.mark.parametrize(
    "text", ["> " * 100 + "deep", "|a" * 200 + "\n" + "|-" * 200 + "\na" * 50, "|a|\n|-|\n|b|lost|"]
)
def test_markdown_that_would_lose_text_or_swell_is_shown_as_written(text):
    assert Markdown()(text).unescape() == f'<p class="verbatim">{text}</p>'


def test_markdown_gives_up_when_its_time_is_spent(monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(time, "thread_time", lambda: next(ticks) / 1000)
    markdown, slow = Markdown(), "*a " * 5000
    assert "<em>" in markdown("*quick*")
    assert all(slow in markdown(slow) for _ in range(100))
    assert next(ticks) < 400


def test_a_few_slow_texts_leave_time_for_the_rest(monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(time, "thread_time", lambda: next(ticks) / 10_000)
    markdown = Markdown()
    assert not any("<em>" in markdown("*a* " * 5000) for _ in range(10))
    assert "<em>" in markdown("*quick*")
