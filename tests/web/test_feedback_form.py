from playwright.sync_api import expect


def test_feedback_is_added_on_the_runs_page_and_shown_as_typed(shelf, tracing, page, complaints):
    with tracing.agent():
        tracing.tool_loop()
    page.goto(shelf.url(shelf.send(tracing.spans)))
    card, comment = page.locator("#feedback"), "<b>wrong</b> *parcel*\n  twice"
    card.get_by_text("Add feedback").click()
    for label, text in (("Name", "thumbs"), ("Value", "down"), ("Comment", comment)):
        card.get_by_label(label).fill(text)
    card.get_by_role("button", name="Add").click()
    expect(page.get_by_text("The value must be a number")).to_be_visible()
    assert "422" in complaints.pop()
    card.get_by_label("Value").fill("0,5")
    card.get_by_role("button", name="Add").click()
    expect(card.locator("li")).to_contain_text("thumbs 0.5")
    assert card.locator("li p").inner_text() == comment
    expect(page.get_by_label("Reward")).to_have_value("0.5")
