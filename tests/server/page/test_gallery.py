"""Keeping the gallery: labels, photos, uploads, the history, and trouble."""

import re
import zipfile
from contextlib import closing

from metric_learning import Index
from tests.server.page.actions import (
    MARKUP,
    button,
    changing,
    choose,
    click,
    drop,
    expect,
    first_of,
    fits_the_screen,
    held,
    in_firefox_too,
    says,
    type_label,
    undo,
    visit,
    wait_for,
)
from tests.server.servers import noise, serving


def tick(page, position, **how):
    page.get_by_role("checkbox").nth(position).click(**how)


@in_firefox_too
def test_every_change_is_undone_from_the_history_after_a_reload(page, client, index):
    before = index.records()
    visit(page, client, "gallery?label=class+3")
    tick(page, 0)
    click(page, "Move…")
    with changing(page, index):
        type_label(page, "class 4")
    expect(button(page, "Move…")).to_be_focused()
    tick(page, 0)
    with changing(page, index):
        click(page, "Delete")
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
    with changing(page, index):
        click(page, "Delete 11 photos")
    page.reload()
    page.get_by_role("link", name="History").click()
    for change in range(6, 1, -1):
        row = page.locator(".entry", has_text=re.compile(f"Change {change} ·"))
        row.get_by_role("button", name="Undo").press("Enter")
        expect(row).to_contain_text("undone by")
    assert index.records() == before
    with changing(page, index):
        row.get_by_role("button", name="Redo").click()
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
    index.remove(ids=[7])  # in another tab, so this one has not shown it
    click(phone, "Empty the trash…")
    expect(phone.locator("dialog")).to_contain_text("Erase 1 photo for good?")
    with changing(phone, index):
        click(phone, "Erase for good")
    assert (len(index), [each["id"] for each in index.trash()]) == (58, [7])


def test_the_history_and_the_trash_are_searched(page, client, index):
    index.remove(ids=index.add([("lost key.png", noise(0)), ("hat.png", noise(1))], "odd").ids)
    index.rename("class 1", "kettle")
    for place, text in (("history", "KETTLE"), ("trash", "lost k")):
        visit(page, client, place)
        expect(page.locator(".entry").nth(1)).to_be_visible()
        page.get_by_role("searchbox").fill(text)
        expect(page.locator(".entry")).to_have_text([re.compile(text, re.IGNORECASE)])


@in_firefox_too
def test_a_label_is_followed_through_a_rename_and_its_undo(page, client, index):
    visit(page, client, "gallery?label=class+0")
    click(page, "Rename or merge…")
    with changing(page, index):
        type_label(page, "kettle")
    expect(page.get_by_role("heading", level=1)).to_have_text("kettle")
    undo(page, index)
    expect(page.get_by_role("heading", level=1)).to_have_text("class 0")
    expect(page.locator(".photo")).to_have_count(6)


@in_firefox_too
def test_a_refused_save_keeps_what_was_typed_and_enter_saves(page, client, index):
    visit(page, client, "gallery?label=class+0")
    tick(page, 0)
    click(page, "Attributes…")
    index.update(1, attributes={"price": 9})  # in another tab
    page.get_by_role("textbox", name="Name").fill("price")
    (value := page.get_by_role("textbox", name="Value")).fill("12")
    value.press("Enter")
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("price is now “9”")
    assert (value.input_value(), index.get(1).attributes) == ("12", {"price": "9"})
    with changing(page, index):
        value.press("Enter")
    assert index.get(1).attributes == {"price": "12"}


def test_a_gallery_goes_elsewhere_as_a_zip_despite_a_token(page, index, embedder, tmp_path):
    def contents(gallery):
        return sorted(
            (x.label or "", x.path.split("/")[-1], x.box or [], [*x.attributes.items()])
            for x in gallery.records()
        )

    index.remove(ids=range(3, 60))
    facts = {"=price": "-1", "label": 'a,\n"b"'}
    index.add([("IMG_1000.png", noise(0))], "=mug", attributes=facts, box=(2, 2, 15, 12))
    index.add([("IMG_1001.png", noise(1))])
    with serving(index, "the-right-token") as client:
        visit(page, client, "gallery")
        page.get_by_role("textbox", name="Token").fill("the-right-token")
        click(page, "Open")
        click(page, "Download…")
        with page.expect_download() as download:
            click(page, "Photos and table")
        zipfile.ZipFile(download.value.path()).extractall(tmp_path / "unpacked")
    with closing(Index(tmp_path / "other", embedder)) as other:
        other.add([])
        with serving(other) as client:
            visit(page, client, "gallery")
            page.locator("input[webkitdirectory]").set_input_files(tmp_path / "unpacked")
            click(page, "Add")
            wait_for(page, lambda: len(other) == 5)
        assert (contents(other), other.history()[0]["images"]) == (contents(index), 5)


def test_a_held_photo_moves_only_after_a_yes(page, client, index, patterns):
    visit(page, client, "gallery?label=class+1")
    expect(page.locator(".photo")).to_have_count(6)
    choose(page, (patterns / "class 0/0.png").read_bytes())
    expect(page.locator("dialog")).to_contain_text("class 0")
    assert index.get(1).label == "class 0"
    with changing(page, index):
        click(page, "Move")
    assert (index.get(1).label, len(index)) == ("class 1", 60)


def test_a_file_that_is_gone_is_not_blamed_on_the_server(page, client, tmp_path):
    (photo := tmp_path / "shop/mug/gone.png").parent.mkdir(parents=True)
    photo.write_bytes(noise(0))
    visit(page, client, "gallery")
    page.locator("input[webkitdirectory]").set_input_files(tmp_path / "shop")
    expect(button(page, "Add")).to_be_visible()
    photo.unlink()
    click(page, "Add")
    says(page, '"gone.png" was moved or changed')


def test_editing_one_attribute_leaves_the_others_as_they_are(page, client, index):
    index.update(1, attributes=(notes := {"unix": "a\nb", " windows": "a\r\nb\n"}) | {"price": 1})
    visit(page, client, "gallery?label=class+0")
    tick(page, 0)
    click(page, "Attributes…")
    page.get_by_role("textbox", name="price").fill(f"2\n{MARKUP}")
    with changing(page, index):
        click(page, "Save")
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
    with changing(page, index):
        click(page, "Delete")
    assert {x["id"] for x in index.trash()} == set(ids[136:147:2])
    expect(page.get_by_text("69 of 144 photos")).to_be_visible()
    click(page, "Select all")
    click(page, "Move…")
    with changing(page, index):
        type_label(page, "northern")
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
    assert labels.all_inner_texts()[:12] == ["9", *map(str, range(90, 100)), "19"]


def test_a_dropped_folder_is_one_entry_and_names_every_bad_file(page, client, index, tmp_path):
    files = {f"fruit/kiwi/{seed}.png": noise(seed) for seed in range(18)}
    files |= {"mug/1.png": noise(20), "mug/.DS_Store": b"x", "loose.png": noise(21)}
    bad = {"mug/notes.txt": b"words", "fruit/kiwi/cut.png": noise(22)[:200], "mug/none.png": b""}
    bad["mug/twin.png"] = noise(3)
    for name, content in (files | bad | {"../more/cup/1.png": noise(30)}).items():
        (path := tmp_path / "shop" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    visit(page, client, "gallery")
    expect(page.locator(".label").first).to_be_visible()
    drop(page, tmp_path / "shop")
    click(page, "Add")
    says(page, "4 files were left out")
    assert [len(index.records(label)) for label in ("fruit/kiwi", "mug", "")] == [18, 1, 1]
    assert len(index.history()) == 2
    undo(page, index)
    assert len(index) == 60
    drop(page, tmp_path / "more")
    with changing(page, index):
        click(page, "Add")
    for text in (*(f'"shop/{name}"' for name in bad), "fruit/kiwi", "truncated"):
        says(page, text)


def test_an_upload_shows_progress_and_asks_before_leaving(page, client, index, patterns):
    visit(page, client, "gallery?label=class+0")
    expect(page.locator(".photo")).to_have_count(6)
    choose(page, (patterns / "class 0/0.png").read_bytes())
    says(page, "Nothing was changed")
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
    click(page, "Delete")
    error = {"error": 'the label "a. --b" is gone.', "advice": "`index labels` lists them."}
    first_of(page, removals).fulfill(status=400, json=error)
    expect(page.get_by_role("alert").locator("span")).to_have_text('The label "a. --b" is gone.')
    page.get_by_role("link", name="All labels").click()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_change_whose_reply_is_lost_is_made_once(page, client, index):
    visit(page, client, "gallery?label=class+0")
    page.route("**/v1/images/remove", lambda route: (route.fetch(), route.abort()), times=1)
    tick(page, 0)
    with changing(page, index):
        click(page, "Delete")
    undo(page, index)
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
        with changing(page, index):
            sign_in("the-right-token")
    assert index.get(1).attributes == {"note": "long in the typing"}


def test_read_only_and_a_server_that_is_gone(page, index):
    with serving(index, read_only=True) as client:
        visit(page, client, "history")
        expect(page.locator(".entry img")).to_have_count(1)
        expect(page.get_by_text("This gallery is read-only")).to_be_visible()
        expect(page.locator("main button, #demonstration:visible")).to_have_count(0)
    page.get_by_role("link", name="Review").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
