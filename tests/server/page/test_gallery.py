"""Keeping the gallery: labels, photos, uploads, the history, and trouble."""

import re

from tests.server.page.actions import (
    MARKUP,
    button,
    choose,
    click,
    drop,
    expect,
    first_of,
    fits_the_screen,
    held,
    says,
    type_label,
    undo,
    visit,
)
from tests.server.servers import noise, serving


def tick(page, position, **how):
    page.get_by_role("checkbox").nth(position).click(**how)


def test_every_change_is_undone_from_the_history_after_a_reload(page, client, index):
    before = index.records()
    visit(page, client, "gallery?label=class+3")
    tick(page, 0)
    click(page, "Move…")
    type_label(page, "class 4")
    says(page, "Moved 1 photo")
    expect(button(page, "Move…")).to_be_focused()
    tick(page, 0)
    click(page, "Delete")
    says(page, "Deleted 1 photo")
    for name in (MARKUP, "class 4"):
        click(page, "Rename or merge…")
        type_label(page, name)
        if name == "class 4":
            click(page, "Merge")
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
    expect(page.locator(".photo")).to_have_count(11)
    click(page, "Delete label…")
    click(page, "Cancel")
    assert len(index) == 59
    click(page, "Delete label…")
    click(page, "Delete 11 photos")
    says(page, "Deleted “class 4”")
    page.reload()
    page.get_by_role("link", name="History").click()
    for change in range(6, 1, -1):
        row = page.locator(".entry", has_text=re.compile(f"Change {change} ·"))
        row.get_by_role("button", name="Undo").press("Enter")
        expect(row).to_contain_text("undone by")
    assert index.records() == before
    row.get_by_role("button", name="Redo").click()
    says(page, "Redone")
    assert len(index.records("class 4")) == 7


def test_the_trash_on_a_phone(phone, client, index):
    index.remove(ids=[1, 2])
    for place, content in (("gallery", ".label"), ("gallery?label=class+1", ".photo")):
        visit(phone, client, place)
        expect(phone.locator(content).first).to_be_visible()
        assert fits_the_screen(phone)
    for link in ("History", "Trash"):
        phone.get_by_role("link", name=link).tap()
        expect(phone.locator(".entry img")).to_have_count(2)
        assert fits_the_screen(phone)
    click(phone, "Restore")
    expect(phone.locator(".entry")).to_have_count(1)
    click(phone, "Empty the trash…")
    click(phone, "Erase for good")
    expect(phone.get_by_text("The trash is empty")).to_be_visible()
    assert (len(index), index.trash()) == (59, [])


def test_editing_one_attribute_leaves_the_others_as_they_are(page, client, index):
    index.update(1, attributes=(notes := {"unix": "a\nb", " windows": "a\r\nb\n"}) | {"price": 1})
    visit(page, client, "gallery?label=class+0")
    tick(page, 0)
    click(page, "Attributes…")
    page.get_by_role("textbox", name="price").fill(f"2\n{MARKUP}")
    click(page, "Save")
    says(page, "Saved")
    assert index.get(1).attributes == notes | {"price": f"2\n{MARKUP}"}


def test_a_large_label_is_searched_sorted_and_selected_by_range(page, client, index):
    photos = [(f"shot {number}.png", noise(number)) for number in range(150)]
    facts = [{"site": ("north", "south")[x % 2], "depth": (150 - x) / 4} for x in range(150)]
    ids = index.add(photos, "many", attributes=facts).ids
    visit(page, client, "gallery?label=many")
    names = page.locator(".photo .lines")
    page.get_by_role("searchbox").fill("SHOT 149")
    expect(names).to_have_text(["shot 149.png"])
    click(page, "Select all")
    page.get_by_role("searchbox").fill("north")
    expect(page.get_by_text("75 of 150 photos")).to_be_visible()
    page.get_by_label("Order").select_option("By “depth”")
    tick(page, 1)
    tick(page, 3, modifiers=["Shift"])
    tick(page, 6)
    click(page, "Select between")
    click(page, "Delete")
    says(page, "Deleted 6 photos")
    assert {x["id"] for x in index.trash()} == set(ids[136:147:2])
    expect(page.get_by_text("69 of 144 photos")).to_be_visible()
    click(page, "Select all")
    click(page, "Move…")
    type_label(page, "northern")
    says(page, "Moved 69 photos")
    assert {x.attributes["site"] for x in index.records("many")} == {"south"}


def test_many_labels_keep_their_place_and_an_exact_match_comes_first(page, client, index):
    index.add([noise(seed) for seed in range(130)], [str(seed) for seed in range(130)])
    visit(page, client, "gallery")
    labels = page.locator(".label strong")
    labels.nth(59).scroll_into_view_if_needed()
    labels.nth(90).scroll_into_view_if_needed()
    name, place = labels.nth(90).inner_text(), labels.nth(90).bounding_box()
    labels.nth(90).click()
    expect(page.get_by_role("heading", name=name)).to_be_visible()
    page.go_back()
    expect(page.locator(".grid:not([inert]) .label").nth(90)).to_be_focused()
    assert labels.nth(90).bounding_box() == place
    page.get_by_role("searchbox").fill("9")
    expect(labels.first).to_have_text("9")
    assert labels.all_inner_texts()[:12] == ["9", *map(str, range(90, 100)), "109"]


def test_a_dropped_folder_keeps_its_good_files_and_names_every_bad_one(
    page, client, index, tmp_path
):
    files = {f"fruit/kiwi/{seed}.png": noise(seed) for seed in range(18)}
    files |= {"mug/1.png": noise(20), "mug/.DS_Store": b"x", "loose.png": noise(21)}
    bad = {"mug/notes.txt": b"words", "fruit/kiwi/cut.png": noise(22)[:200], "mug/none.png": b""}
    for name, content in (files | bad).items():
        (path := tmp_path / "shop" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    visit(page, client, "gallery")
    expect(page.locator(".label").first).to_be_visible()
    drop(page, tmp_path / "shop")
    click(page, "Add")
    says(page, "Added 20 photos under 2 labels. 3 files could not be added.")
    for name in bad:
        says(page, f'"shop/{name}"')
    assert [len(index.records(label)) for label in ("fruit/kiwi", "mug", "")] == [18, 1, 1]
    undo(page)
    assert len(index) == 60


def test_an_upload_shows_progress_and_asks_before_leaving(page, client, index, patterns):
    visit(page, client, "gallery?label=class+0")
    expect(page.locator(".photo")).to_have_count(6)
    choose(page, (patterns / "class 0/0.png").read_bytes())
    says(page, "in the gallery already")
    expect(button(page, "Undo")).to_have_count(0)
    uploads = held(page, "**/v1/images")
    choose(page, *map(noise, range(40)))
    first_of(page, uploads).continue_()
    says(page, "16 of 40")
    click(page, "Stop")
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    assert asked.value.type == "beforeunload"
    asked.value.dismiss()
    first_of(page, uploads).continue_()
    says(page, "8 photos were not sent")
    assert len(index) == 60 + 32


def test_a_hang_gets_a_message_and_an_error_goes_after_a_success(page, client, index):
    page.clock.install()
    visit(page, client, "gallery?label=class+0")
    tick(page, 0)
    removals = held(page, "**/v1/images/remove")
    click(page, "Delete")
    first_of(page, removals)
    page.clock.fast_forward(11_000)
    expect(page.get_by_text("The server is slow to answer")).to_be_visible()
    page.clock.fast_forward(120_000)
    says(page, "did not answer in time")
    expect(page.get_by_text("The server is slow to answer")).to_be_hidden()
    button(page, "Delete").press("Enter")  # a second click so soon would be half a double tap
    error = 'the label "a. --b" is gone. `index labels` lists them. Or give --label.'
    first_of(page, removals).fulfill(status=400, json={"error": error})
    expect(page.get_by_role("alert").locator("span")).to_have_text('The label "a. --b" is gone.')
    page.get_by_role("link", name="All labels").click()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_change_whose_reply_is_lost_is_made_once(page, client, index):
    visit(page, client, "gallery?label=class+0")
    page.route("**/v1/images/remove", lambda route: (route.fetch(), route.abort()), times=1)
    tick(page, 0)
    click(page, "Delete")
    says(page, "Deleted 1 photo")
    undo(page)
    assert len(index) == 60


def test_what_was_typed_outlasts_the_token(page, index):
    def sign_in(token):
        page.get_by_role("textbox", name="Token").fill(token)
        click(page, "Open")

    with serving(index, "the-right-token") as client:
        visit(page, client, "gallery?label=class+0")
        sign_in("a-wrong-one")
        expect(page.get_by_role("alert")).to_contain_text("not accepted")
        sign_in("the-right-token")
        expect(page.locator(".photo img")).to_have_count(6)
        tick(page, 0)
        click(page, "Attributes…")
        page.get_by_role("textbox", name="Name").fill("note")
        page.get_by_role("textbox", name="Value").fill("long in the typing")
        page.evaluate("sessionStorage.setItem('metric-learning token', 'an-old-one')")
        click(page, "Save")
        sign_in("the-right-token")
        says(page, "Saved")
    assert index.get(1).attributes == {"note": "long in the typing"}


def test_read_only_and_a_server_that_is_gone(page, index):
    with serving(index, read_only=True) as client:
        visit(page, client, "history")
        expect(page.locator(".entry img")).to_have_count(1)
        expect(page.locator("main button, #demonstration:visible")).to_have_count(0)
    page.get_by_role("link", name="Review").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
