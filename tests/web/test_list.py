import json
import re
from html import unescape

import httpx
import pytest
from playwright.sync_api import expect

from otel_traj.errors import UnavailableError
from otel_traj.formats.exporters.registry import NAMES
from otel_traj.store.records.trajectories import Records
from otel_traj_collector.operations import Operations
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support.keys import http_client
from support.spans import PROTOBUF, one_run
from support.stored_runs import ORG, rows, run_data, used
from support.waiting import wait_for

HTML = {"accept": "text/html"}
HOSTILE = '"><img src=x onerror=alert(1)><script>alert(2)</script>'


@pytest.fixture
def site(database_url, no_model):
    with running(Settings(port=0, grpc_port=0, database_url=database_url, processing=False)) as service:
        yield service


@pytest.fixture
def api(site):
    with http_client(site) as client:
        yield client


def add(site, task, agent="support", **metadata):
    return site.backend.records.create(ORG, agent, run_data(task, **metadata)).id


def tasks(page):
    return page.locator("a.open")


def listed(api, asked):
    return re.findall(r'data-id="([^"]+)"', api.get("/rows", params=asked).text)


def poll(page):
    """What coming back to the tab does."""
    with page.expect_response("**/rows*"):
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def test_search_finds_by_meaning_and_opens_by_keyboard(embedder, service, page):
    wanted = add(service, "My parcel arrived broken and I want my money back")
    add(service, "Book a flight to Lisbon")
    add(service, "Send a refund for the lamp")
    for task in ("x", "hi", "Where is ORD-48213?", "Where is ORD-48214?"):
        add(service, task)
    wait_for(lambda: rows(service.backend.database, "SELECT count(*) FROM otel_traj.embeddings") == [(7,)])
    page.goto(service.url)
    page.keyboard.press("/")
    page.keyboard.type("refund for junk, damaged package")
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{service.url}/?q=refund+for+junk%2C+damaged+package")
    expect(tasks(page)).to_have_text([re.compile("My parcel"), re.compile("the lamp")])
    expect(page.locator(".reason")).to_have_text(["Close in meaning", "Close in meaning, and has the word refund"])
    page.wait_for_load_state()
    best, worst = map(float, page.locator("td.match").all_inner_texts())
    assert 1 >= best > worst
    for key in ("j", "j", "k", "Enter"):
        page.keyboard.press(key)
    expect(page).to_have_url(re.compile(f"/trajectories/{wanted}[?]q=refund"))
    page.wait_for_load_state()
    page.keyboard.press("u")
    expect(tasks(page).first).to_be_focused()
    with http_client(service) as api:
        assert "No run is close to this in meaning" in api.get("/?q=zzzxqy", headers=HTML).text
        assert "Nothing to export" in api.get("/export?q=zzzxqy").text
        assert api.get("/export?q=ORD-48213").json()["task"] == "Where is ORD-48213?"
        assert api.get("/export?q=plane+ticket").json()["task"] == "Book a flight to Lisbon"
        assert len(api.post("/v1/trajectories/search", json={"query": "zzzxqy"}).json()["results"]) == 7


def test_filters_are_suggested_kept_in_the_url_and_removable(site, page):
    add(
        site,
        "Find the parcel",
        attributes={"plan": "pro"},
        tools_used=["track"],
        step_count=3,
        input_tokens=1200,
        output_tokens=300,
    )
    add(site, "Book a flight", "travel", status="failed")
    rows(site.backend.database, "UPDATE otel_traj.trajectories SET created_at = '2020-01-31T20:00Z' WHERE key = 1")
    page.goto(site.url)
    cells = page.locator("tbody tr").last.locator("td").all_inner_texts()
    assert cells[1:] == ["support", "completed", "\N{EN DASH}", "3", "1.5k", *"\N{EN DASH}" * 2, "1 Feb 2020, 05:00"]
    page.get_by_text("Filters").click()
    expect(page.locator("#known-agent_id option")).to_have_count(2)
    expect(page.locator("#known-tool option")).to_have_attribute("value", "track")
    expect(page.locator("#known-attribute option")).to_have_attribute("value", "plan=pro")
    page.get_by_label("Agent").fill("travel")
    page.get_by_label("Status").select_option("completed")
    page.get_by_role("button", name="Apply").click()
    expect(page).to_have_url(f"{site.url}/?agent_id=travel&status=completed")
    expect(page.get_by_role("heading", name="No runs match")).to_be_visible()
    page.get_by_label("Remove the filter Status").click()
    expect(tasks(page)).to_have_text(["Book a flight"])

    page.get_by_text("Filters").click()
    page.get_by_label("Agent", exact=True).fill("support ")
    page.get_by_label("Status").select_option("completed")
    page.get_by_label("Since").fill("2020-01-31T19:30")
    page.get_by_label("Attribute", exact=True).fill("plan = pro")
    page.get_by_label("Before").fill("2020-01-31T20:30")
    page.get_by_role("button", name="Apply").click()
    expect(tasks(page)).to_have_text(["Find the parcel"])
    expect(page.locator("#filter-since")).to_have_value("2020-01-31T19:30")
    page.go_back()
    page.get_by_role("searchbox").press("Enter")
    expect(page).to_have_url(f"{site.url}/?agent_id=travel")


def test_filters_are_read_as_they_were_meant(site, api):
    padded, plain = add(site, "Task", "padded ", attributes={"a": 1}), add(site, "Task", attributes={"a": 1, "b": "x"})
    site.backend.records.reward(ORG, plain, 0.25)
    for asked, wanted in [
        ({"agent_id": "padded "}, padded),
        ({"agent_id": " support"}, plain),
        ({"min_score": "0,2 "}, plain),
    ]:
        assert listed(api, asked) == [wanted]
    both = api.get("/?attribute=a%3D1&attribute=b%3Dx", headers=HTML).text
    assert re.findall(r'data-id="([^"]+)"', both) == [plain]
    assert 'href="/?attribute=a%3D1" aria-label="Remove the filter Attribute b=x"' in both
    assert (
        'value="2020-01-31T08:00:05" type="datetime-local"'
        in api.get("/?since=2020-01-31T09:00:05%2B01", headers=HTML).text
    )


def test_a_group_leads_to_comparing_two_of_its_runs_and_stays_text(site, page):
    first, _, third = (add(site, HOSTILE, HOSTILE, group=HOSTILE, tools_used=[HOSTILE]) for _ in range(3))
    site.backend.records.create(ORG, "free-form", {"anything": [1]})
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(site.url)
    expect(tasks(page)).to_contain_text(["No task recorded", HOSTILE, HOSTILE, HOSTILE])
    page.get_by_label("Runs of the group").first.click()
    expect(page.get_by_role("button", name="Compare")).to_be_disabled()
    assert page.evaluate("[document.documentElement.scrollWidth, document.images.length]") == [390, 1]
    page.locator("[name=run]").first.check()
    page.locator("[name=run]").last.check()
    page.get_by_role("button", name="Compare").click()
    expect(page).to_have_url(f"{site.url}/compare?a={third}&b={first}")


def test_runs_and_changes_arrive_without_disturbing_the_reader(site, api, page):
    page.goto(site.url)
    expect(page.get_by_text(f"OTEL_EXPORTER_OTLP_ENDPOINT={site.url}")).to_be_visible()
    api.post("/v1/traces", content=one_run("Where is order 7?"), headers=PROTOBUF).raise_for_status()
    expect(tasks(page)).to_have_text(["Where is order 7?"])

    page.get_by_role("searchbox").fill("half a tho")
    newest = [add(site, f"Task {number}") for number in range(40)][-1]
    poll(page)
    expect(tasks(page)).to_have_count(41)
    expect(page.get_by_role("searchbox")).to_be_focused()
    expect(page.get_by_role("searchbox")).to_have_value("half a tho")

    reading = page.get_by_role("link", name="Task 5", exact=True)
    reading.focus()
    place = reading.bounding_box()
    add(site, "The latest")
    site.backend.records.reward(ORG, newest, 0.75)
    poll(page)
    expect(page.locator("td.scored").first).to_have_text("0.75 reward")
    expect(page.get_by_role("button", name="1 new run")).to_be_visible()
    expect(reading).to_be_focused()
    assert reading.bounding_box() == place
    page.get_by_role("button", name="1 new run").click()
    expect(tasks(page).first).to_have_text("The latest")

    page.get_by_text("Task 39").focus()
    site.backend.records.delete(ORG, newest)
    poll(page)
    expect(page.get_by_text("Task 39")).to_have_count(0)
    expect(page.get_by_text("Task 38")).to_be_focused()


def test_a_hidden_tab_does_not_poll(site, page):
    page.clock.install()
    page.add_init_script(
        "Object.defineProperty(document, 'hidden', {get: () => !window.isShown});"
        "window.asked = 0; window.fetch = () => new Promise(() => asked++)"
    )
    page.goto(site.url)
    page.clock.run_for(120_000)
    assert page.evaluate("asked") == 0
    assert page.evaluate("isShown = true; document.dispatchEvent(new Event('visibilitychange')); asked") == 1


def test_export_downloads_what_the_filters_show(site, page):
    add(site, "Find the parcel")
    add(site, "Book a flight", "travel")
    add(site, "Book a hotel", "travel", status="running")
    page.goto(f"{site.url}/?agent_id=travel")
    page.get_by_text("Export").click()
    page.get_by_label("Format").select_option("trl-kto")
    page.get_by_label("Allow inexact runs").check()
    page.get_by_role("button", name="Download").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Nothing to export")
    expect(page.get_by_text("1 left out: it has no reward")).to_be_visible()
    page.get_by_role("link", name="chat").click()
    expect(page.get_by_role("heading")).to_have_text("1 of 2 runs fit chat")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    [line] = download.value.path().read_text().splitlines()
    assert json.loads(line)["messages"][0] == {"role": "user", "content": "Book a flight"}
    assert download.value.suggested_filename.endswith(".chat.jsonl")
    expect(page.get_by_role("status")).to_contain_text("It leaves out 1 run.")


def test_every_format_is_the_rest_export_without_its_closing_line(site, api):
    for reward in (0, 1):
        data = run_data("Find the parcel", used("track", {}, "Lost"), answer=f"Answer {reward}", group="g")
        site.backend.records.reward(ORG, site.backend.records.create(ORG, "support", data).id, reward)
    add(site, "Book a flight", "travel")
    for name in NAMES:
        asked = {"to": name, "agent_id": "support", "allow_inexact": "true"}
        *lines, _ = api.get("/v1/trajectories/export", params=asked).text.splitlines()
        download = api.get("/export", params=asked)
        assert download.text.splitlines() == lines if lines else "Nothing to export" in download.text, name
    assert api.get("/export?q=flight").json()["task"] == "Book a flight"
    assert "attachment" in api.get("/export?to=atif&report=true").headers["content-disposition"]
    assert "3 of 3 runs fit" in api.get("/export?dry_run=true").text


def test_an_empty_export_of_pairs_offers_what_would_work(site, api):
    for reward in (0, 1):
        site.backend.records.reward(ORG, add(site, "Find the parcel", answer=f"Answer {reward}"), reward)
    offered = re.findall(
        r'<li><a href="(/export[^"]+)">([^<]+)', api.get("/export?to=trl-dpo&allow_inexact=true&report=true").text
    )
    assert [text for _, text in offered] == ["trl-dpo, grouped by task", "trl-kto", "chat", "trajectory"]
    assert all("2 of 2 runs fit" in api.get(unescape(link)).text for link, _ in offered)


def test_a_download_that_fails_midway_does_not_look_whole(site, api, monkeypatch):
    def first_page_only(self, filters):
        yield from matching(self, filters)
        raise UnavailableError("The database is gone.")

    add(site, "x" * 2**18)
    matching = Operations.matching
    monkeypatch.setattr(Operations, "matching", first_page_only)
    with pytest.raises(httpx.RemoteProtocolError):
        api.get("/export")


def test_paging_meets_every_run_once_and_an_unchanged_list_is_not_sent_again(site, api):
    ids = [add(site, "Task") for _ in range(52)]
    add(site, "Task", "other")
    first = api.get("/?agent_id=support&tool=", headers=HTML).text
    older = re.search(r'rel="next" href="([^"]+)"', first)[1].replace("&amp;", "&")
    second = api.get(older, headers=HTML).text
    assert re.findall(r'data-id="([^"]+)"', first + second) == ids[::-1]
    assert ("52 runs" in first, 'rel="next"' in second) == (True, False)

    def link(html, attribute):
        return unescape(re.search(f"<a [^>]*{attribute}[^>]*>", html)[0].partition('href="')[2].partition('"')[0])

    def press(key, html):
        return api.get(link(html, f'data-key="{key}"'), headers=HTML, follow_redirects=True).text

    def shown(html):
        return re.findall(r'data-id="([^"]+)"', html)

    searched = api.get("/?agent_id=support&q=task&rank=50", headers=HTML).text
    assert shown(api.get(link(searched, 'rel="prev"'), headers=HTML).text) + shown(searched) == ids[::-1]
    assert len(api.get("/export?agent_id=support&q=task").text.splitlines()) == 52
    for last_page in (second, searched):
        run = api.get(link(last_page, 'class="open"')).text
        assert shown(press("u", run)) == shown(press("u", press("j", press("k", run)))) == ids[1::-1]
        assert shown(press("u", press("k", run))) == ids[:1:-1]

    known = {"if-none-match": api.get("/rows").headers["etag"]}
    assert api.get("/rows", headers=known).status_code == 304
    site.backend.records.reward(ORG, ids[-1], 1)
    assert api.get("/rows", headers=known).status_code == 200


def test_a_search_goes_on_from_a_run_whatever_its_reward(site, api, monkeypatch):
    monkeypatch.setattr("otel_traj.store.search.words.MAX_POSTINGS", 2)
    monkeypatch.setattr("otel_traj.store.search.candidates.MAX_POSTINGS", 2)
    *_, third, second, first = ids = [add(site, "Find the parcel") for _ in range(4)]
    for each in ids:
        site.backend.records.reward(ORG, each, 0)
    api.post(f"/trajectories/{second}/labels", data={"reward": "1"})
    assert listed(api, {"q": "parcel"}) == ids[::-1]
    assert (listed(api, {"q": third}), "Has this id" in api.get(f"/rows?q={third}").text) == ([third], True)
    for filters in ("", "&max_score=0.5"):
        for way, wanted in (("next", third), ("previous", first)):
            assert wanted in api.get(f"/trajectories/{second}/{way}?q=parcel&rank=1{filters}").headers["location"]


@pytest.mark.parametrize("accept", ["*/*", "text/plain", "application/json, text/html;q=0"])
def test_a_client_that_asks_for_no_page_gets_pointers(api, accept):
    answer = api.get("/", headers={"accept": accept})
    assert (answer.headers["content-type"][:10], "POST /v1/traces" in answer.text) == ("text/plain", True)


def test_errors_are_pages_that_say_what_to_do(api, monkeypatch):
    def outage(*_, **__):
        raise UnavailableError("The database is too busy to answer: try again shortly.")

    monkeypatch.setattr(Records, "newest_rows", outage)
    for url, status, words in [
        ("/nowhere", 404, "start from the list of runs"),
        ("/?min_score=2&tag=a", 422, 'href="/?tag=a">Leave it out'),
        ("/?since=yesterday", 422, "such as 2026-01-31"),
        ("/?after=unknown", 404, "All runs"),
        ("/compare/chosen?run=a", 422, "tick exactly two"),
        ("/export?to=csv", 422, "expected one of"),
        ("/export", 503, "Try again"),
    ]:
        answer = api.get(url, headers=HTML)
        assert (answer.status_code, answer.headers["content-type"][:9], words in answer.text) == (
            status,
            "text/html",
            True,
        ), url
        assert "default-src 'none'" in answer.headers["content-security-policy"]
    assert "detail" in api.get("/v1/trajectories/unknown", headers=HTML).json()
    assert api.get("/?q=%00%ff&tag=%00", headers=HTML).status_code == 200
