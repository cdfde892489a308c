"""The console in Chromium, as a steward uses it."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.feeds import revenue
from tests.quarantine.console.steward import AWKWARD, CARD, SCRIPT, deliver, serving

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
        page.get_by_role("link", name="Work the queue").wait_for()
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


def test_a_paste_fills_cells_and_a_preview_marks_the_row_that_is_still_bad(page, payments):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("link", name="Work the queue").click()
    page.evaluate("text => navigator.clipboard.writeText(text)", '2.50\t"E""U"\r\n-1\tUSD\r\n')
    tab_to(page, cell(page, "007", "amount"))
    page.keyboard.press("Control+V")
    expect(page.locator(".edited")).to_have_text(["2.50", 'E"U', "-1", "USD"])
    page.get_by_role("button", name="Preview").click()
    page.get_by_role("button", name="Back to the rows").click()
    expect(page.locator("#rows .still-bad")).to_contain_text("refund")


def test_edits_and_ticks_are_not_lost_without_a_warning(page, payments):
    page.goto(f"{page.url}quarantine?size=1")
    warnings = []
    page.on("dialog", lambda dialog: (warnings.append(dialog.type), dialog.dismiss()))
    page.get_by_label("Tick every row").check()
    page.get_by_role("link", name="Next").click(no_wait_after=True)
    expect(page.get_by_label("1 ticked")).to_be_checked()
    assert warnings == ["beforeunload"]

    page.get_by_label("Tick every row").uncheck()
    page.get_by_role("link", name="Quarantine", exact=True).click()
    for key in ("007", "refund"):
        cell(page, key, "amount").click()
        page.keyboard.type("2\n")
    page.locator("tr[data-id] [type=checkbox]").last.uncheck()
    page.get_by_label("Note").fill("why")
    page.get_by_role("button", name="Re-drive").click()
    expect(page.get_by_role("dialog")).to_contain_text("Leave out the edits of 1 row?")
    assert revenue(payments) == {1: "10.00"}
    page.get_by_role("button", name="Re-drive without them").click()
    expect(page.get_by_role("dialog")).to_contain_text("1 row reached silver")
    assert revenue(payments) == {1: "12.00"}


def test_the_address_works_as_a_link_on_another_site(browser, payments):
    with serving(payments) as (_, url), browser.new_context() as context:
        page = context.new_page()
        page.route(
            "http://localhost/chat",
            lambda route: route.fulfill(body=f'<a href="{url}">it</a>', content_type="text/html"),
        )
        page.goto("http://localhost/chat")
        page.get_by_role("link").click()
        expect(page.get_by_role("heading")).to_have_text("This feed has not run yet")
        assert "token" not in page.url


# The words that lie on two lines although a line has room for them, and the chart's labels that are small or overlap.
_UNREADABLE = """() => {
  const found = [], walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); )
  for (const word of node.data.matchAll(/(?<!\\S)[A-Za-z_]{2,25}(?!\\S)/g)) {
    const range = new Range();
    range.setStart(node, word.index), range.setEnd(node, word.index + word[0].length);
    if (new Set([...range.getClientRects()].map((each) => each.top)).size > 1) found.push(word[0]);
  }
  const texts = [...document.querySelectorAll("svg text")];
  const labels = texts.map((each) => [each.textContent, each.getBoundingClientRect()]);
  for (const [text, box] of labels.filter(([, box]) => box.width)) {
    const meets = ([, b]) =>
      b !== box && b.left < box.right && box.left < b.right && b.top < box.bottom && box.top < b.bottom;
    if (box.height < 12 || box.left < 0 || box.right > innerWidth || labels.some(meets)) found.push(text);
  }
  return document.documentElement.scrollWidth > innerWidth ? [...found, "the page is too wide"] : found;
}"""


def test_every_page_can_be_read_on_a_phone(page, payments):
    payments.land(
        "a-file-with-a-rather-long-name-from-the-vendor.csv", "transaction_id,amount,paid_at\n,1,2024-03-01\n"
    )
    payments.run(expect=2)
    page.set_viewport_size({"width": 390, "height": 800})
    home = page.url
    page.reload()
    links = {each.get_attribute("href") for each in page.locator("a[href^='/']").all()}
    for link in sorted({*links, "/keys?key=007", "/quarantine?status=all"}):
        page.goto(home + link[1:])
        assert page.evaluate(_UNREADABLE) == [], link


def test_the_evidence_keeps_every_column_on_a4(browser, payments):
    payments.land(f"{'vendor_exports_' * 5}/1.csv", "transaction_id,amount,paid_at\n,1,2024-03-01\n")
    payments.run(expect=2)
    deliver(payments)
    with browser.new_context(viewport={"width": 718, "height": 1000}) as context:  # A4, less margins of 1 cm
        page = context.new_page()
        page.emulate_media(media="print")
        page.set_content(payments("audit history", "--html").out)
        expect(page.get_by_role("columnheader", name="Expected").first).to_be_visible()
        assert (
            page.evaluate(
                "Math.max(...[...document.querySelectorAll('th, td')].map(e => e.getBoundingClientRect().right))"
            )
            <= 718
        )
