// The dialog that edits attributes, such as a price or a place, of one photo or many.
import { allRecords } from "./api.js";
import { setAttributes } from "./changes.js";
import { modal, saving } from "./dialogs.js";
import { button, counted, fill, h } from "./dom.js";

export function editAttributes(records) {
  let seen = records;
  async function save(changes) {
    if (!changes.size) return true;
    const values = [...changes.keys()].map((key) => [
      key,
      new Set(seen.map((record) => record.attributes[key] ?? null)),
    ]);
    const expected = values.filter(([, all]) => all.size === 1).map(([key, [value]]) => [key, value]);
    return setAttributes(records, Object.fromEntries(changes), Object.fromEntries(expected), explainConflict);
  }
  /** Someone else's value is shown, and only a second Save replaces it. */
  async function explainConflict(error) {
    const now = (await allRecords(records[0].label ?? "")).filter(({ id }) =>
      records.some((each) => each.id === id),
    );
    const [before, after] = [shared(seen), shared(now)];
    const news = [...after].filter(([key, value]) => value !== null && value !== before.get(key));
    if (now.length < records.length) return;
    seen = now;
    error.message += ` ${news.map(([key, value]) => `${key} is now “${value}”. `).join("")}Save again to put yours in its place.`;
  }
  return modal(`Attributes of ${counted(records.length, "photo")}`, (close) =>
    editor(shared(records), saving(save, close)),
  );
}

/** Each key with the value that all the photos have, or null where they differ. */
function shared(records) {
  const keys = new Set(records.flatMap((record) => Object.keys(record.attributes)));
  const common = (key) => new Set(records.map((record) => record.attributes[key]));
  return new Map([...keys].map((key) => [key, common(key).size > 1 ? null : records[0].attributes[key]]));
}

/** Gives only what was edited, since a field does not give back every character that it was given. */
function editor(before, save) {
  const rows = new Set();
  const list = h(".rows");
  const hint = h(
    "p.quiet",
    { role: "status" },
    "Notes that come with every match, such as a price or a place. Shift-Enter starts a new line.",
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
      if (!row.key || value !== row.shown) changes.set(key, value.trim());
    }
    for (const key of before.keys()) if (!kept.has(key)) changes.set(key, null);
    save(changes);
  }

  before.forEach((value, key) => addRow(key, value));
  addRow();
  const buttons = [
    button("Add a row", () => addRow().focus()),
    h("span.grow"),
    h("button.primary", {}, "Save"),
  ];
  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || !event.target.matches("textarea"))
      return;
    onsubmit(event);
  }
  return h("form", { onsubmit, onkeydown }, hint, list, h(".bar", {}, buttons));
}
