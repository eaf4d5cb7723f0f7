"""Judging pairs, by keys and by touch."""

import pytest

from tests.server.page.actions import (
    button,
    click,
    expect,
    first_of,
    fits_the_screen,
    held,
    says,
    type_label,
    visit,
)


@pytest.fixture(autouse=True)
def unlabelled(index):
    index.update([1, 2, 3, 7, 8, 9], label="")


def ready(page, decided):
    expect(page.locator(".progress")).to_contain_text(f"{decided} decided")
    expect(button(page, "Same")).to_be_enabled()


def test_keys_wait_for_the_photos_and_undo_keeps_to_the_decisions(page, client, index):
    before, pictures = index.records(), held(page, "**/picture?*")
    visit(page, client, "review")
    for _ in range(2):
        waiting = first_of(page, pictures)
        page.keyboard.press("s")
        waiting.continue_()
    page.unroute("**/picture?*")
    ready(page, 0)
    expect(page.locator("kbd:visible")).to_have_text(list("SDKUR"))
    shown = page.locator(".pair").inner_text()
    page.keyboard.press("k")
    ready(page, 0)
    assert page.locator(".pair").inner_text() != shown
    page.keyboard.press("d")
    ready(page, 1)
    first = index.reviews()
    decisions = held(page, "**/v1/review")
    page.keyboard.press("s")
    page.keyboard.press("u")
    first_of(page, decisions).continue_()
    says(page, "Undone: Same")
    assert (index.reviews(), index.records()) == (first, before)
    for _ in range(3):
        page.keyboard.press("u")
    says(page, "no decision left to undo")
    assert (index.reviews(), index.records()) == ({}, before)
    for _ in range(2):
        page.keyboard.press("r")
    says(page, "Redone: Same")
    assert sorted(index.reviews().values()) == [False, True] and index.records() != before
    with page.expect_download() as download:
        click(page, "Download CSV")
    assert download.value.path().read_bytes() == client.get("/v1/images.csv").content


def test_naming_and_changing_a_past_decision_on_a_phone(phone, client, index):
    decision = {"first": 1, "second": 2, "same": True, "reviewer": "someone else"}
    client.post("/v1/review", json=decision).raise_for_status()
    client.post("/v1/review", json=decision | {"same": False, "reviewer": "a third"})
    visit(phone, client, "review")
    ready(phone, 1)
    queue = index.pairs_to_review(limit=1000)
    to_go = len(queue["pairs"]) + queue["later"]
    expect(phone.locator(".progress")).to_contain_text(f" {to_go} to go")
    assert fits_the_screen(phone)
    expect(button(phone, "Redo")).to_be_in_viewport(ratio=1)
    button(phone, "Name…").first.tap()
    type_label(phone, "Bella")
    says(phone, "Renamed “identity 1” to “Bella”")
    assert [x.id for x in index.records("Bella")] == [1, 2]

    client.post("/v1/review", json=decision | {"first": 7, "second": 8}).raise_for_status()
    phone.get_by_role("link", name="Past decisions").tap()
    expect(phone.locator(".entry")).to_have_count(3)
    assert fits_the_screen(phone)
    button(phone, "Change to different").first.tap()
    says(phone, "Different: saved")
    assert (index.reviews()[7, 8], index.get(7).label, index.get(8).label) == (False, None, None)
