from datetime import UTC, datetime, timedelta

import httpx
import pytest

from otel_traj.store.stats import selection
from otel_traj_collector.settings.service import Settings
from otel_traj_collector.web import tables
from otel_traj_collector.web.rendering import UNKNOWN
from support.stored_runs import ORG, records, run_data, used

HOSTILE = "<img src=x onerror=alert(1)>\"'&q=1#{{ 7*7 }} %s /../" + "W" * 300
START = datetime(2024, 3, 1, tzinfo=UTC)


@pytest.fixture
def url(database_url, no_model):
    from otel_traj_collector.server.service import running

    with running(Settings(port=0, database_url=database_url, processing=False)) as service:
        yield service.url


def add(database, at, agent="support", *, models=("gpt-4o",), outcome="success", score=None, tokens=True, steps=()):
    usage = {"input_tokens": 1000, "output_tokens": 100} if tokens else {}
    totals = {name: count * len(models) for name, count in usage.items()}
    data = run_data("Help", *steps, models=list(models), duration_ns=10**9 + at.day, **totals)
    data["metadata"]["status"] = "incomplete" if outcome == "unknown" else "completed"
    data["turns"] = [(data["turns"][0] if not n else {}) | usage | {"model": name} for n, name in enumerate(models)]
    created = records(database).create(ORG, agent, data | {"outcome": {"type": outcome}}).id
    with database.autocommit() as connection:
        connection.execute(
            "UPDATE otel_traj.trajectories SET created_at = %s, direct_score = %s WHERE id = %s", [at, score, created]
        )


@pytest.fixture
def runs(database):
    """1 to 20 March, with some on the very edges of their days."""
    fails, works = used("refund", {}, "No order 7", is_error=True), used("refund", {}, "ok")
    lost = used("find", {}, "Gone", is_error=True)
    day = timedelta(days=1)
    add(database, START, score=1, steps=[works, lost])
    add(database, START + day - timedelta(microseconds=1), outcome="failure", score=0, steps=[fails, fails, lost])
    add(database, START + day, "travel", models=("gpt-4o", "gpt-4o-mini"), steps=[works, fails])
    add(database, START + 4 * day, "travel", outcome="partial_success", score=0, steps=[works])
    add(database, START + 19 * day, "local", models=("homemade",), outcome="unknown", tokens=False)


def texts(page, selector):
    return [" ".join(text.replace(UNKNOWN, "-").split()) for text in page.locator(selector).all_text_contents()]


def claims(page):
    """Each link to the list, with the number of runs that the page gives for it."""
    return page.locator("main :is(.headline, section, .periods) a[href^='/?']").evaluate_all("""all => all.map(a => {
        const bar = `[aria-labelledby=outcomes] .column[href="${a.getAttribute('href')}"] .tip > span`;
        if (a.matches('.failed-runs')) return [a.search, parseInt(a.title)];
        const said = a.closest('tr')?.querySelector('td') ?? a.closest('.legend a')?.querySelector('i') ??
            a.closest('.headline a') ?? document.querySelector(bar);
        return [a.search, parseInt(said.textContent)];
    })""")


def assert_links_agree(page, url):
    found = dict.fromkeys(map(tuple, claims(page)))
    assert len(found) >= 3
    with httpx.Client(base_url=url, timeout=60) as client:
        for query, count in found:
            assert len(client.get(f"/v1/trajectories/{query}").raise_for_status().json()) == count > 0, query


def test_the_figures_are_right_and_unknown_is_not_zero(url, runs, page):
    page.goto(f"{url}/overview")
    assert texts(page, ".headline dt + dd") == ["5", "50%", "0.33", "5.5k", "$0.0142", "1.0 s"]
    assert "known for 4 of 5 runs" in texts(page, ".headline dd")
    assert texts(page, "[aria-labelledby=agents] tbody tr") == [
        "support 2 50% 1 of 2 0.50 2.2k $0.0070",
        "travel 2 50% 1 of 2 0.00* 3.3k $0.0072",
        "local 1 - - - -",
    ]
    assert texts(page, "[aria-labelledby=models] tbody tr") == [
        "gpt-4o 4 50% 2 of 4 0.33* 4.4k $0.0140",
        "gpt-4o-mini 1 0% 0 of 1 - 1.1k $0.0002",
        "homemade 1 - - - -",
    ]
    assert texts(page, ".tools tbody tr") == ["refund 2 50% 3 of 6 calls No order 7", "find 2 100% 2 of 2 calls Gone"]
    cost = "[aria-labelledby=cost]"
    assert (page.locator(f"{cost} .column").count(), page.locator(f"{cost} a").count()) == (20, 4)
    assert texts(page, f"{cost} a")[-1] == "?20 Mar 2024 Cost - not known"
    # A score of 0 is drawn, and no score is not.
    assert page.locator("[aria-labelledby=scores] circle").count() == 2


def test_every_link_leads_to_exactly_its_runs(url, runs, page, monkeypatch):
    cut_short = "since=2024-03-01T00:00:00.5Z&until=2024-03-30T05:00%2B09:00"
    for query in (
        "",
        cut_short,
        "model=gpt-4o-mini",
        "failed_tool=find",
        "tool=&agent_id=travel&q=x",
        "max_score=0",
        "result=passed",
        "by=agent",
    ):
        page.goto(f"{url}/overview?{query}")
        assert_links_agree(page, url)
    page.goto(f"{url}/overview")
    page.get_by_role("link", name="refund").click()
    page.wait_for_url(f"{url}/?*")
    assert page.locator("main a[href^='/trajectories/']").count() == 2
    monkeypatch.setattr(selection, "MAX_RUNS_WITH_CALLS", 3)
    page.goto(f"{url}/overview")
    assert texts(page, ".tools .count") == ["1"]
    assert "too many runs" in page.locator("[aria-labelledby=tools]").inner_text()
    assert_links_agree(page, url)


def test_a_quiet_agent_that_always_fails_is_seen(url, database, page, monkeypatch):
    monkeypatch.setattr(tables, "_FIRST_ROWS", 2)
    quiet = "a-quiet-agent-whose-name-is-far-longer-than-the-width-of-a-phone"
    for agent, score in [("busy", 1), ("busy", 0), ("busy", 1), ("steady", 1), ("steady", 1), (quiet, 0)]:
        add(database, START, agent, score=score)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{url}/overview")
    agents, names = page.locator("[aria-labelledby=agents]"), "[aria-labelledby=agents] tbody th"
    assert texts(page, names) == ["busy", "steady"]
    assert texts(page, ".worst") == [f"Further down, {quiet} fails more often than any of these: 100% of 1 run."]
    agents.get_by_role("link", name="Failed", exact=True).click()
    page.wait_for_url("**/overview?agents_sort=-failed#agents")
    assert (texts(page, names), texts(page, ".worst")) == ([quiet, "busy"], [])
    assert page.locator(names).first.evaluate("cell => cell.scrollWidth <= cell.clientWidth")
    agents.get_by_role("link", name="Show more").click()
    page.wait_for_url("**agents_rows=*")
    assert texts(page, names) == [quiet, "busy", "steady"]
    agents.get_by_role("link", name="33%").click()
    page.wait_for_url(f"{url}/?result=failed&agent_id=busy")
    assert texts(page, "td.ending") == ["failed"]
    assert httpx.get(f"{url}/overview?agents_sort=colour", timeout=60).status_code == 422


def test_values_show_on_hover_and_focus_and_keys_move_along_the_bars(url, runs, page):
    page.goto(f"{url}/overview")
    shown = "[...document.querySelectorAll('.tip')].filter(t => getComputedStyle(t).opacity > 0).map(t => t.innerText)"
    page.locator("[aria-labelledby=tokens] a").first.hover()
    assert [text.split() for text in page.evaluate(shown)] == [
        ["1", "Mar", "2024", "Output", "200", "Input", "2,000", "over", "2", "runs"]
    ]
    page.mouse.move(0, 0)
    page.locator("[aria-labelledby=outcomes] .legend a").last.focus()
    for key in ("Tab", "Tab", "Home", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    [text] = page.evaluate(shown)
    assert " ".join(text.split()).startswith("5 Mar 2024 Mean score 0.00")
    page.keyboard.press("Enter")
    page.wait_for_url(f"{url}/?since=2024-03-05&until=2024-03-06")


def test_an_empty_store_and_quick_ranges(url, database, page):
    page.goto(f"{url}/overview")
    assert texts(page, "main h2") == ["No runs yet"]
    for hours in (2, 48):
        add(database, datetime.now(UTC) - timedelta(hours=hours))
    page.goto(f"{url}/overview?agent_id=support")
    page.get_by_role("link", name="24 hours").click()
    page.wait_for_url("**/overview?agent_id=support&since=*")
    assert (texts(page, ".ranges [aria-current]"), texts(page, "#outcomes")) == (["24 hours"], ["Runs per hour, UTC"])
    assert texts(page, ".headline dd")[0] == "1"
    page.get_by_role("link", name="1 hour").click()
    page.get_by_role("heading", name="No runs match").wait_for()


def test_hostile_names_and_odd_data_render_on_a_phone(url, database, page):
    add(database, START, HOSTILE, models=(HOSTILE, ""), steps=[used(HOSTILE, {}, HOSTILE, is_error=True)])
    add(database, datetime.min.replace(tzinfo=UTC), " ", steps=[used("", {}, "", is_error=True)])
    huge = {"input_tokens": 2**63 - 1, "duration_ns": 2**63 - 1, "models": ["\0", 3]}
    for data in ({}, {"metadata": huge, "outcome": {"type": HOSTILE}}):
        records(database).create(ORG, "free-form", data)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{url}/overview")
    page.locator(".periods summary").click()
    assert page.get_by_role("link", name=HOSTILE, exact=True).count() == 3
    assert page.locator("main img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert_links_agree(page, url)
    statuses = {"since=0001-01-01&until=9999-12-31": 200, "until=0001-01-01T00:00:01": 200, "since=soon": 422}
    assert {query: httpx.get(f"{url}/overview?{query}", timeout=60).status_code for query in statuses} == statuses
