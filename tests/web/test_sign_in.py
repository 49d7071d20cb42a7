import pytest
from playwright.sync_api import expect

from otel_traj.store.keys import Keys
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support.keys import new_key
from support.stored_runs import run_data


@pytest.fixture
def site(database_url, no_model):
    with running(Settings(port=0, grpc_port=0, database_url=database_url, processing=False)) as service:
        for organization in ("acme", "rival"):
            service.backend.records.create(organization, "support", run_data(f"A task of {organization}"))
        yield service


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    page.get_by_role("button", name="Sign in").click()


def test_signing_in_and_out(site, page, complaints):
    key = new_key(site, "acme")
    # A hidden tab does not poll. A poll during the sign-out would reload the list, and so lead elsewhere.
    page.add_init_script("Object.defineProperty(document, 'hidden', {value: true})")
    page.goto(f"{site.url}/?agent_id=support")
    with page.expect_console_message(lambda message: "403" in message.text):
        sign_in(page, "otraj_mistyped")
    expect(page.get_by_role("alert")).to_contain_text("not one of this service's")
    assert "403" in complaints.pop()
    sign_in(page, key)
    expect(page).to_have_url(f"{site.url}/?agent_id=support")
    expect(page.locator("a.open")).to_have_text(["A task of acme"])
    expect(page.get_by_title("Organisation")).to_have_text("acme")
    assert page.evaluate("document.cookie") == ""

    page.locator("a.open").click()
    page.get_by_label("Reward", exact=True).fill("0.5")
    page.context.clear_cookies()
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("your change was not saved")
    sign_in(page, key)
    expect(page.get_by_role("alert")).to_contain_text("Your change was not saved")
    expect(page.get_by_label("Reward", exact=True)).to_have_value("0.5")
    page.get_by_label("Reward", exact=True).press("Enter")
    expect(page.locator(".verdict")).to_contain_text("0.50 reward")

    page.get_by_role("button", name="Sign out").click()
    expect(page).to_have_url(f"{site.url}/sign-in")
    page.goto(site.url)
    expect(page).to_have_url(f"{site.url}/sign-in")


def test_a_read_only_key_sees_no_write_controls_and_its_open_page_closes_when_it_is_revoked(site, page):
    key = new_key(site, "acme", ["read"])
    page.goto(site.url)
    sign_in(page, key)
    expect(page.get_by_text("read-only")).to_be_visible()
    page.locator("a.open").click()
    expect(page.get_by_role("heading", name="A task of acme")).to_be_visible()
    expect(page.locator("main form[method=post]")).to_have_count(0)
    page.goto(site.url)
    Keys(site.backend.database).revoke(key)
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


# What each form on a page would send as its organisation.
NAMED = """[...document.forms].map((form) =>
    new FormData(form).get("organization") ?? new URL(form.action).searchParams.get("organization"))"""


def test_a_stale_tab_does_not_act_on_the_organisation_that_signed_in_since(site, page, complaints):
    records = site.backend.records
    run = records.create("acme", "support", run_data("Tagged")).id
    records.update("acme", run, tags=["kept"])
    key = new_key(site, "acme")
    page.goto(site.url)
    sign_in(page, key)
    expect(page.get_by_title("Organisation")).to_have_text("acme")
    for path in ("/", "/overview", "/export?dry_run=true", f"/trajectories/{run}/delete", f"/trajectories/{run}"):
        page.goto(site.url + path)
        assert set(page.evaluate(NAMED)) == {"acme"}, path
    page.get_by_label("Reward", exact=True).fill("1")
    page.get_by_role("button", name="Save").click()
    page.wait_for_load_state("networkidle")
    assert records.get("acme", run).reward == 1

    page.context.request.post(f"{site.url}/sign-in", form={"key": new_key(site, "rival")})
    with page.expect_console_message(lambda message: "409" in message.text):
        page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("heading", name="Another organisation is signed in")).to_be_visible()
    assert "409" in complaints.pop()


def test_a_stale_list_does_not_fill_with_another_organisations_runs(site, page, complaints):
    key = new_key(site, "acme")
    page.goto(site.url)
    sign_in(page, key)
    expect(page.locator("a.open")).to_have_text(["A task of acme"])
    page.context.request.post(f"{site.url}/sign-in", form={"key": new_key(site, "rival")})
    expect(page.get_by_title("Organisation")).to_have_text("rival")
    expect(page.locator("a.open")).to_have_text(["A task of rival"])
    complaints[:] = [complaint for complaint in complaints if "409" not in complaint]
