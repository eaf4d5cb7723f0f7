// The dialog that edits attributes, such as a price or a place, of one photo or many.
import { setAttributes } from "./changes.js";
import { modal } from "./dialogs.js";
import { button, counted, fill, h } from "./dom.js";

export async function editAttributes(records) {
  const before = shared(records);
  const changes = await modal(`Attributes of ${counted(records.length, "photo")}`, (close) =>
    editor(before, close),
  );
  if (!changes?.size) return;
  const seen = [...before].filter(([key, value]) => changes.has(key) && value !== null);
  await setAttributes(records, Object.fromEntries(changes), Object.fromEntries(seen));
}

/** Each key with the value that all the photos have, or null where they differ. */
function shared(records) {
  const keys = new Set(records.flatMap((record) => Object.keys(record.attributes)));
  const common = (key) => new Set(records.map((record) => record.attributes[key]));
  return new Map([...keys].map((key) => [key, common(key).size > 1 ? null : records[0].attributes[key]]));
}

/** Gives only what was edited, since a field does not give back every character that it was given. */
function editor(before, close) {
  const rows = new Set();
  const list = h(".rows");
  const hint = h(
    "p.quiet",
    { role: "status" },
    "Notes that come with every match, such as a price or a place.",
  );

  function addRow(key = "", value = "") {
    const name = h("input", {
      value: key,
      placeholder: "Name",
      "aria-label": "Name",
      readonly: !!key,
      autofocus: !key,
    });
    const placeholder = value === null ? "Differs between photos" : "Value";
    const text = h(
      "textarea",
      { placeholder, rows: Math.min(4, (value ?? "").split("\n").length), "aria-label": key || "Value" },
      value,
    );
    const row = { key, name, text, shown: text.value };
    const remove = button("×", () => (rows.delete(row), element.remove()), ".plain", {
      "aria-label": `Remove ${key || "this row"}`,
    });
    const element = h(".bar.unbroken.attribute", {}, name, text, remove);
    rows.add(row);
    list.append(element);
    return name;
  }

  function onsubmit(event) {
    event.preventDefault();
    const [kept, changes] = [new Set(), new Map()];
    for (const row of rows) {
      const [key, value] = [row.key || row.name.value.trim(), row.text.value];
      if (!key && value) return fill(hint, "Give each value a name.");
      if (!key) continue;
      if (kept.has(key)) return fill(hint, `Two rows are named ${key}. Remove one.`);
      kept.add(key);
      if (!row.key || value !== row.shown) changes.set(key, value);
    }
    for (const key of before.keys()) if (!kept.has(key)) changes.set(key, null);
    close(changes);
  }

  before.forEach((value, key) => addRow(key, value));
  addRow();
  const buttons = [
    button("Add a row", () => addRow().focus()),
    h("span.grow"),
    h("button.primary", {}, "Save"),
  ];
  return h("form", { onsubmit }, hint, list, h(".bar", {}, buttons));
}
