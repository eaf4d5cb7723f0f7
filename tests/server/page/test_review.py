"""Deciding on pairs, by keys and by touch."""

import pytest

from tests.server.page.actions import (
    button,
    changing,
    click,
    expect,
    first_of,
    fits_the_screen,
    held,
    in_firefox_too,
    says,
    type_label,
    undo,
    visit,
)


@pytest.fixture(autouse=True)
def unlabelled(index):
    index.update([1, 2, 3, 7, 8, 9], label="")


def ready(page, decided):
    expect(page.locator(".progress")).to_contain_text(f"{decided} decided")
    expect(button(page, "Same")).to_be_enabled()


@in_firefox_too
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
    expect(button(page, "Redo")).to_be_enabled()
    assert (index.reviews(), index.records()) == (first, before)
    for _ in range(3):
        page.keyboard.press("u")
    says(page, "no decision left to undo")
    assert (index.reviews(), index.records()) == ({}, before)
    page.reload()
    ready(page, 0)
    for _ in range(2):
        page.keyboard.press("r")
    ready(page, 2)
    assert sorted(index.reviews().values()) == [False, True] and index.records() != before
    with page.expect_download() as download:
        click(page, "Download CSV")
    assert download.value.path().read_bytes() == client.get("/v1/images.csv").content


def test_naming_and_changing_a_past_decision_on_a_phone(phone, client, index):
    decision = {"first": 1, "second": 2, "same": True, "reviewer": "someone else"}
    client.post("/v1/review", json=decision).raise_for_status()
    visit(phone, client, "review")
    ready(phone, 1)
    for width, height in ((700, 340), (360, 700)):
        phone.set_viewport_size({"width": width, "height": height})
        assert fits_the_screen(phone)
        for name in ("Same", "Different", "Skip", "Undo", "Redo"):
            expect(button(phone, name)).to_be_in_viewport(ratio=1)
    before = index.records()
    button(phone, "Name…").first.tap()
    with changing(phone, index):
        type_label(phone, "Bella")
    assert index.records("Bella")
    undo(phone, index)
    assert index.records() == before

    index.rename(index.get(1).label, "Bella")
    client.post("/v1/review", json=decision | {"first": 7, "second": 8}).raise_for_status()
    phone.get_by_role("link", name="Past decisions").tap()
    expect(phone.locator(".entry")).to_have_count(2)
    assert fits_the_screen(phone)
    phone.get_by_role("searchbox").fill("bell")
    expect(phone.locator(".entry")).to_have_count(1)
    button(phone, "Change to different").tap()
    expect(phone.locator("dialog li").first).to_contain_text("From “Bella”")
    assert len(index.records("Bella")) == 2
    with changing(phone, index):
        click(phone, "Yes, do that")
    assert len(index.records("Bella")) == 1
    with changing(phone, index):
        button(phone, "Undo").tap()
    assert len(index.records("Bella")) == 2


def test_a_suspect_gets_either_label_or_a_third_from_a_reviewer_who_stays_herself(
    page, client, index
):
    index.update(20, label="class 8")
    visit(page, client, "review")
    page.get_by_role("button", name="Suspect labels").click()
    with changing(page, index):
        click(page, "Both are “class 3”")
    assert index.get(20).label == "class 3"
    again = page.context.new_page()
    page.close()
    visit(again, client, "review")
    with changing(again, index):
        click(again, "Undo")
    again.get_by_role("button", name="Suspect labels").click()
    click(again, "Other…")
    with changing(again, index):
        type_label(again, "third")
    assert len(third := index.records("third")) == 2 and 20 in [x.id for x in third]
