// The dialog that edits attributes, such as a price or a place, of one photo or many.
import { setAttributes } from "./changes.js";
import { modal } from "./dialogs.js";
import { button, counted, fill, h } from "./dom.js";

export async function editAttributes(records) {
  const title = `Attributes of ${counted(records.length, "photo")}`;
  const changes = await modal(title, (close) => editor(shared(records), close));
  if (changes?.size) await setAttributes(records, Object.fromEntries(changes));
}

/** Each key with the value that all the photos have, or "" where they differ. */
function shared(records) {
  const keys = new Set(records.flatMap((record) => Object.keys(record.attributes)));
  const common = (key) => new Set(records.map((record) => record.attributes[key]));
  return new Map([...keys].map((key) => [key, common(key).size > 1 ? "" : records[0].attributes[key]]));
}

function editor(before, close) {
  const rows = h(".rows");
  const hint = h("p.quiet", { role: "status" }, "Notes that come with every match, such as a price or a place.");

  function addRow(key = "", value = "") {
    const name = h("input", { value: key, placeholder: "Name", "aria-label": "Name", readonly: !!key, autofocus: !key });
    const placeholder = key && !value ? "Differs between photos" : "Value";
    const remove = button("×", () => row.remove(), ".plain", { "aria-label": `Remove ${key || "this row"}` });
    const row = h(".bar.unbroken", {}, name, h("input", { value, placeholder, "aria-label": "Value" }), remove);
    rows.append(row);
    return name;
  }

  function submit(event) {
    event.preventDefault();
    const after = new Map();
    for (const row of rows.children) {
      const [key, value] = [row.children[0].value.trim(), row.children[1].value];
      if (!key && value) return fill(hint, "Give each value a name.");
      if (after.has(key)) return fill(hint, `Two rows are named ${key}. Remove one.`);
      if (key) after.set(key, value);
    }
    const removed = [...before.keys()].filter((key) => !after.has(key)).map((key) => [key, null]);
    close(new Map([...removed, ...[...after].filter(([key, value]) => before.get(key) !== value)]));
  }

  before.forEach((value, key) => addRow(key, value));
  addRow();
  const buttons = [button("Add a row", () => addRow().focus()), h("span.grow"), h("button.primary", {}, "Save")];
  return h("form", { onsubmit: submit }, hint, rows, h(".bar", {}, buttons));
}
