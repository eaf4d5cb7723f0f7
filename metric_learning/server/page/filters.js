// What holds for every search in this tab: filters on attributes, and one photo of each label.
import { upload } from "./api.js";
import { modal } from "./dialogs.js";
import { button, fill, h } from "./dom.js";

const NEIGHBOURS = 48; // enough to show several photos of each candidate
const COMPARISONS = {
  "=": "is",
  "!=": "is not",
  "<": "is below",
  "<=": "is at most",
  ">": "is above",
  ">=": "is at least",
};

export const options = { filters: [], onePerLabel: false };

export const search = (files, fields) =>
  upload("v1/search", files, {
    top_k: NEIGHBOURS,
    where: options.filters.map((filter) => filter.join("")),
    one_per_label: options.onePerLabel,
    ...fields,
  });

function set(changes) {
  Object.assign(options, changes);
  dispatchEvent(new Event("changed"));
}

/** Its `refresh` draws the options as they are now. */
export function optionsBar() {
  const chips = h(".contents");
  const onchange = () => set({ onePerLabel: box.checked });
  const box = h("input", { type: "checkbox", onchange });
  const element = h(
    ".bar.options",
    {},
    chips,
    button("Filter…", askFilter, ".chip"),
    h("label.bar.small", {}, box, "One photo a label"),
  );
  function chip(filter) {
    const text = [filter[0], COMPARISONS[filter[1]], filter[2]].join(" ");
    const remove = () => set({ filters: options.filters.filter((each) => each !== filter) });
    return button(`${text} ×`, remove, ".chip.on", { "aria-label": `Remove the filter ${text}` });
  }
  function refresh() {
    box.checked = options.onePerLabel;
    fill(chips, options.filters.map(chip));
  }
  return { element, refresh };
}

async function askFilter() {
  const filter = await modal("Only photos whose…", (close) => {
    const field = (name, autofocus) =>
      h("input", { placeholder: name, "aria-label": name, required: true, autofocus });
    const choices = Object.entries(COMPARISONS).map(([value, words]) => h("option", { value }, words));
    const parts = [
      field("Attribute", true),
      h("select", { "aria-label": "Comparison" }, choices),
      field("Value"),
    ];
    const onsubmit = (event) => (event.preventDefault(), close(parts.map((part) => part.value.trim())));
    const note =
      "Write a date as 2026-01-31. To allow several values of one attribute, add a filter for each.";
    return h(
      "form",
      { onsubmit },
      h(".bar.unbroken", {}, parts),
      h("p.quiet", {}, note),
      h(".bar.end", {}, h("button.primary", {}, "Filter")),
    );
  });
  if (filter) set({ filters: [...options.filters, filter] });
}
