// One label's photos: finding, sorting and selecting them, and changing them or the label.
import { allRecords, get, settings } from "./api.js";
import { editAttributes } from "./attributes.js";
import { askAndDeleteLabel, askAndMove, askAndRename, deletePhotos } from "./changes.js";
import {
  attributesOf,
  button,
  byNumbers,
  counted,
  enable,
  fileButton,
  fileName,
  fill,
  h,
  quoted,
  searchField,
} from "./dom.js";
import { labelLink } from "./links.js";
import { picture } from "./pictures.js";
import { empty, endless, load } from "./states.js";
import { addPhotos } from "./uploads.js";
import { enlarge } from "./zoom.js";

const PAGE = 60;

export function labelSection(label) {
  const body = h("div");
  let records = []; // all of the label's
  let listed = []; // those that the filter lets through, in order
  let orders = ordersFor([]);
  const field = searchField("Name or attribute", () => fill(body, list()));
  const order = h("select", { "aria-label": "Order", onchange: () => fill(body, list()) });
  const selection = selector(
    () => listed,
    () => records.length,
    body,
  );

  function list(count = PAGE) {
    const words = field.value.toLowerCase().split(/\s+/);
    const fits = (text) => words.every((word) => text.includes(word));
    listed = records
      .filter((record) => fits(`${fileName(record)} ${attributesOf(record)}`.toLowerCase()))
      .sort(orders.get(order.value));
    selection.update();
    if (!records.length)
      return empty("No photos here", "They may have been moved or deleted, or the label renamed.");
    if (!listed.length) return empty(`No photo has ${quoted(field.value.trim())} in its name or attributes`);
    const page = (before) => listed.slice(before.length, before.length + PAGE);
    return endless(h(".grid"), PAGE, listed.slice(0, count), page, (record) => tile(record, selection));
  }

  /** As many as before, so that a change far down the list does not lose the place. */
  function show(fetched) {
    [records, orders] = [fetched, ordersFor(fetched)];
    const chosen = order.value;
    fill(
      order,
      [...orders.keys()].map((name) => h("option", { value: name, selected: name === chosen }, name)),
    );
    return list(Math.max(PAGE, body.querySelectorAll(".photo").length));
  }

  /** A label that is gone has been renamed or merged, if its photos are still in the gallery. */
  let example;
  async function fetch() {
    const fetched = await allRecords(label);
    example = fetched[0]?.id ?? example;
    const moved =
      label && !fetched.length && example && (await get(`v1/images/${example}`).catch(() => null));
    if (moved?.label && element.isConnected) location.replace(labelLink(moved.label));
    return fetched;
  }

  async function remove() {
    if (records.length && (await askAndDeleteLabel(label, records))) location.replace("#gallery");
  }

  const onFiles = settings.read_only ? null : (files) => addPhotos(files, { label, exists: Boolean(label) });
  const actions = onFiles && [
    fileButton("Add photos", onFiles, ".primary", { multiple: true }),
    label && [
      button("Rename or merge…", () => askAndRename(label)),
      button("Delete label…", remove, ".danger"),
    ],
  ];
  const heading = h(".bar.heading", {}, h("h1.grow.title", {}, label || "Without a label"), actions);
  const element = h(
    "section",
    {},
    h("a", { href: "#gallery" }, "‹ All labels"),
    heading,
    h(".bar.unbroken.finding", {}, field, order),
    selection.toolbar,
    body,
  );
  return {
    element,
    onFiles,
    refresh: () => load(body, "Loading the photos…", fetch, show),
  };
}

function ordersFor(records) {
  const keys = [...new Set(records.flatMap((record) => Object.keys(record.attributes)))].sort(byNumbers);
  const by = (textOf) => (one, other) =>
    !textOf(one) - !textOf(other) || compareValues(textOf(one) ?? "", textOf(other) ?? "");
  return new Map([
    ["Oldest first", (one, other) => one.id - other.id],
    ["Newest first", (one, other) => other.id - one.id],
    ["By file name", by(fileName)],
    ...keys.map((key) => [`By ${quoted(key)}`, by((record) => record.attributes[key])]),
  ]);
}

/** As text, 1.5 would come before 1.25. */
const compareValues = (one, other) => (Number.isNaN(one - other) ? byNumbers(one, other) : one - other);

function tile(record, selection) {
  const name = fileName(record);
  const onclick = (event) => selection.tick(record, event.target.checked, event.shiftKey);
  const box = h("input", {
    type: "checkbox",
    value: record.id,
    checked: selection.has(record),
    onclick,
    "data-key": `tick ${record.id}`,
  });
  const text = h("span.grow", {}, h("span.lines", {}, name), h("span.quiet.line", {}, attributesOf(record)));
  const caption = h("label.caption", { title: name }, !settings.read_only && box, text);
  return h(
    ".card.photo",
    {},
    button(picture(record.id), () => enlarge(record), ".tile", {
      "aria-label": `Enlarge ${name}`,
      "data-key": record.id,
    }),
    caption,
  );
}

/** Only photos that are listed can be selected, so that nothing is done to one that is hidden. */
function selector(listed, total, body) {
  let ids = new Set();
  let lastTicked;
  const has = (record) => ids.has(record.id);
  const chosen = () => listed().filter(has);

  function set(records, isOn) {
    for (const { id } of records) isOn ? ids.add(id) : ids.delete(id);
    update();
  }

  function tick(record, isOn, isRange) {
    const ends = [record.id, isRange ? lastTicked : record.id].map((id) =>
      listed().findIndex((each) => each.id === id),
    );
    lastTicked = record.id;
    set(ends.includes(-1) ? [record] : listed().slice(Math.min(...ends), Math.max(...ends) + 1), isOn);
  }

  const span = () => listed().slice(listed().findIndex(has), listed().findLastIndex(has) + 1);

  function update() {
    ids = new Set(chosen().map((record) => record.id));
    for (const box of body.querySelectorAll("input")) box.checked = ids.has(Number(box.value));
    const shown =
      listed().length < total()
        ? `${listed().length} of ${counted(total(), "photo")}`
        : counted(total(), "photo");
    fill(count, ids.size ? `${ids.size} of ${listed().length} selected` : shown);
    fill(all, ids.size ? "Select none" : "Select all");
    between.hidden = span().length === ids.size;
    for (const action of actions) enable(action, ids.size > 0);
  }

  const count = h("span.quiet", { role: "status" });
  const all = button("Select all", () => set(listed(), !ids.size));
  const between = button("Select between", () => (set(span(), true), all.focus()), "", {
    hidden: true,
    title: "Or click with Shift",
  });
  const actions = [
    button("Move…", () => askAndMove(chosen())),
    button("Attributes…", () => editAttributes(chosen())),
    button("Delete", () => deletePhotos(chosen()), ".danger"),
  ];
  for (const action of actions) enable(action, false);
  const toolbar = h(
    ".bar.selection",
    {},
    h(".bar.unbroken.grow", {}, count, h("span.grow"), !settings.read_only && [between, all]),
    !settings.read_only && h(".bar", {}, actions),
  );
  return { toolbar, has, tick, update };
}
