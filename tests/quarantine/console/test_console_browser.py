"""The console in Chromium, as a steward uses it."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.feeds import revenue
from tests.quarantine.console.test_console import AWKWARD, CARD, SCRIPT, deliver, serving

pytestmark = pytest.mark.services
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "These tests need chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def page(browser, payments):
    """Signed in. A script error, or anything that the security policy had to block, fails the test."""
    problems = []
    with serving(deliver(payments)) as (_, url), browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error.message))
        page.on("console", lambda message: "Security Policy" in message.text and problems.append(message.text))
        page.goto(url)
        yield page
    assert not problems


def cell(page, key, column):
    return page.locator("tr[data-id]", has=page.get_by_text(key, exact=True)).locator(f"[data-column={column}]")


def tab_to(page, target, key="Tab"):
    expect(target).to_be_visible()
    page.wait_for_load_state()
    for _ in range(40):
        if target.evaluate("node => node === document.activeElement"):
            expect(target).to_have_css("outline-style", "solid")
            return
        page.keyboard.press(key)
    pytest.fail(f"{key} never reaches {target}")


def test_find_a_bad_row_fix_it_redrive_it_and_see_gold_change(page, payments):
    page.get_by_role("link", name="Gold", exact=True).click()
    expect(page.locator("tbody")).to_contain_text("10.00")
    page.get_by_role("link", name="Health").click()
    page.get_by_role("link", name="invalid_value:amount").click()
    expect(page.locator(".failing")).to_have_text("ERROR")

    # Opening a cell is no edit, though a textarea rewrites its line breaks and a masked one opens empty.
    for column in ("customer_id", "card_number", "amount"):
        cell(page, "007", column).click()
    page.get_by_label("amount of").fill("2.50")
    page.get_by_role("button", name="Preview").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("1 of 1 row would pass")
    expect(dialog).to_contain_text("1 cell would change")

    dialog.get_by_role("button", name="Re-drive").click()
    expect(page.get_by_label("Note")).to_be_focused()
    assert revenue(payments) == {1: "10.00"}
    page.get_by_label("Note").fill("From the invoice")
    page.get_by_role("button", name="Re-drive").click()
    expect(dialog).to_contain_text("1 row reached silver")
    dialog.get_by_role("link", name="gold/daily_revenue").click()
    expect(page.locator("tbody")).to_contain_text("12.50")
    assert ("007", AWKWARD, CARD) in payments.rows("silver", "transaction_id", "customer_id", "card_number")


def test_the_same_by_keyboard_alone(page, payments):
    keys = page.keyboard

    def press(target, key="Tab"):
        tab_to(page, target, key)
        keys.press("Enter")

    press(page.get_by_role("link", name="Work the queue"))
    tab_to(page, page.get_by_label("Where"))
    keys.type("amount < 0\n")
    expect(page.locator("tr[data-id]")).to_have_count(1)
    expect(cell(page, "refund", "customer_id")).to_have_text(SCRIPT)

    tab_to(page, cell(page, "refund", "amount"))
    keys.press("ArrowLeft")
    keys.press("Delete")
    expect(cell(page, "refund", "customer_id")).to_have_text("null")
    keys.press("Escape")
    keys.press("ArrowRight")
    keys.type("4.25\n")
    expect(page.get_by_label("1 ticked")).to_be_checked()

    tab_to(page, page.get_by_label("Note"))
    keys.type("The sign was wrong\n")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("1 cell would change")
    press(dialog.get_by_role("button", name="Re-drive"))
    press(dialog.get_by_role("link", name="gold/daily_revenue"))
    expect(page.locator("tbody")).to_contain_text("14.25")
    assert ("refund", SCRIPT) in payments.rows("silver", "transaction_id", "customer_id")


def test_a_script_tag_shows_as_text(page):
    page.get_by_role("link", name="Work the queue").click()
    shown, typed = cell(page, "refund", "customer_id"), "<img src=x onerror=\"document.title='ran'\">"
    expect(shown).to_have_text(SCRIPT)
    shown.click()
    page.get_by_label("customer_id of").fill(typed)
    page.get_by_role("button", name="Preview").click()
    expect(shown).to_have_text(typed)
    for text in (SCRIPT, typed):
        expect(page.get_by_role("dialog")).to_contain_text(text)
    expect(page.locator("main script, main img")).to_have_count(0)
    assert page.title().startswith("Quarantine")


def test_reveal_set_in_bulk_and_dismiss(page, payments):
    page.get_by_role("link", name="Work the queue").click()
    expect(cell(page, "007", "card_number")).to_have_text("***")
    page.get_by_role("button", name="Reveal").click()
    expect(cell(page, "007", "card_number")).to_have_text(CARD)
    assert payments.column("ledger/reveals", "command") == ["console"]

    page.get_by_label("All 2 that match").check()
    page.get_by_label("Column to set").select_option("amount")
    page.get_by_label("SQL expression").first.fill("abs(amount)")
    page.get_by_label("Note").fill("Signs were flipped")
    page.get_by_role("button", name="Re-drive").click()
    expect(page.get_by_role("dialog")).to_contain_text("1 row returned to quarantine")
    page.get_by_role("button", name="Back to the rows").click()
    expect(page.locator("tr[data-id]")).to_have_count(1)
    assert revenue(payments) == {1: "14.00"}

    page.wait_for_load_state()
    page.get_by_label("Tick every row").check()
    page.get_by_label("Note").fill("No invoice")
    page.get_by_role("button", name="Dismiss").click()
    expect(page.get_by_role("dialog")).to_contain_text("Dismiss 1 row?")
    page.get_by_role("button", name="Dismiss for good").click()
    expect(page.get_by_role("dialog")).to_contain_text("Dismissed 1 row.")
    page.keyboard.press("Escape")
    expect(page.get_by_text("No row is waiting")).to_be_visible()
