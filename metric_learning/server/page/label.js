// One label's photos, and what can be done with the label and with a selection of them.
import { allRecords, settings } from "./api.js";
import { editAttributes } from "./attributes.js";
import { addPhotos, deleteLabel, deletePhotos, movePhotos, renameLabel } from "./changes.js";
import { askLabel, modal } from "./dialogs.js";
import { attributesOf, button, counted, fileButton, fileName, fill, h, quoted } from "./dom.js";
import { labelLink } from "./links.js";
import { picture } from "./pictures.js";
import { empty, endless, load } from "./states.js";
import { zoomableRecord } from "./zoom.js";

const PAGE = 60;

export function labelSection(label) {
  const body = h("div");
  let seen = [];
  // As many as before, so that a change far down the list does not lose the place.
  const show = (records) => {
    seen = records.map((record) => record.id);
    return photos(label, records, Math.max(PAGE, body.querySelectorAll(".photo").length));
  };
  const refresh = () => load(body, "Loading the photos…", () => allRecords(label), show);
  const onFiles = settings.read_only ? null : (files) => addPhotos(files, label);
  const actions = onFiles && [
    fileButton("Add photos", onFiles, ".primary", { multiple: true }),
    label && button("Rename or merge…", () => rename(label)),
    label && button("Delete label", async () => (await deleteLabel(label, seen)) && (location.hash = "#gallery"), ".danger"),
  ];
  const title = h("h1.grow.title", {}, label || "Without a label");
  refresh();
  const element = h("section", {}, h("a", { href: "#gallery" }, "‹ All labels"), h(".bar.heading", {}, title, actions), body);
  return { element, refresh, onFiles };
}

async function rename(label) {
  const note = "Type a new name, or choose another label to merge the two.";
  const chosen = await askLabel(`Rename ${quoted(label)}`, { action: "Rename", value: label, note });
  if (!chosen || chosen.label === label) return;
  if (await renameLabel(label, chosen.label, chosen.exists)) location.replace(labelLink(chosen.label));
}

function photos(label, records, shown) {
  if (!records.length) return empty("No photos here", h("a", { href: "#gallery" }, "Back to all labels"));
  const selected = new Set();
  const toolbar = h(".bar.selection");
  const grid = h(".grid");
  const invitation = counted(records.length, "photo") + (settings.read_only ? "" : " · tick some to change them");

  function select(some, on) {
    for (const record of some) on ? selected.add(record) : selected.delete(record);
    grid.querySelectorAll("input").forEach((box, position) => (box.checked = selected.has(records[position])));
    all.textContent = selected.size ? "Select none" : "Select all";
    count.textContent = selected.size ? `${selected.size} of ${records.length} selected` : invitation;
    for (const action of actions) action.disabled = !selected.size;
  }

  function tile(record) {
    const name = fileName(record);
    const onchange = (event) => select([record], event.target.checked);
    const box = h("input", { type: "checkbox", checked: selected.has(record), onchange });
    const look = () => modal(name, () => zoomableRecord(record), ".wide");
    const text = h("span.grow", {}, h("span.lines", {}, name), h("span.quiet.line", {}, attributesOf(record)));
    const caption = h("label.caption", { title: name }, !settings.read_only && box, text);
    return h(".card.photo", {}, button(picture(record.id), look, ".tile", { "aria-label": `Enlarge ${name}` }), caption);
  }

  async function move() {
    const wording = { action: "Move", note: "Choose a label, or type a new one.", none: label && "Take the label off" };
    const chosen = await askLabel(`Move ${counted(selected.size, "photo")} to…`, wording);
    if (chosen) await movePhotos(ids(), label, chosen.label);
  }

  const ids = () => [...selected].map((record) => record.id);
  const count = h("span.quiet.grow", { role: "status" });
  const all = button("", () => select(records, !selected.size));
  const actions = [
    button("Move…", move),
    button("Attributes…", () => editAttributes([...selected])),
    button("Delete", () => deletePhotos(ids(), label), ".danger"),
  ];
  select([], false);
  fill(toolbar, count, !settings.read_only && [all, actions]);
  const page = (before) => records.slice(before.length, before.length + PAGE);
  return [toolbar, endless(grid, PAGE, records.slice(0, shown), page, tile)];
}
