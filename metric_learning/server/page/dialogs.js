// Modal dialogs: one that confirms, and one that asks for a label.
import { get } from "./api.js";
import { button, counted, fill, h, quoted } from "./dom.js";
import { picture } from "./pictures.js";

/**
 * `build(close)` gives the content. Resolves to what `close` was given; Escape gives undefined.
 * A dialog is a step in the browser's history, so Back closes it, and every way out is Back.
 */
export function modal(title, build, classes = "") {
  return new Promise((resolve) => {
    let result, isLeaving;
    function close(value) {
      if (isLeaving) return;
      [result, isLeaving] = [value, true];
      history.back();
    }
    function leave() {
      isLeaving = true;
      dialog.close();
      dialog.remove();
      resolve(result);
    }
    const oncancel = (event) => event.target === dialog && (event.preventDefault(), close());
    const dialog = h(`dialog${classes}`, { "aria-label": title, oncancel, onclose: () => close() });
    const dismiss = button("×", () => close(), ".plain", { "aria-label": "Close" });
    document.body.append(
      fill(dialog, h(".bar.unbroken", {}, h("h2.grow", {}, title), dismiss), build(close)),
    );
    history.pushState(null, "");
    addEventListener("popstate", leave, { once: true });
    dialog.showModal();
  });
}

export function confirm(title, content, action, classes = ".primary") {
  return modal(title, (close) => [
    h("div", {}, content),
    h(
      ".bar.end",
      {},
      button("Cancel", () => close(false), "", { autofocus: true }),
      button(action, () => close(true), classes),
    ),
  ]);
}

const SUGGESTIONS = 6;
const folded = (label) => label.normalize().trim().replace(/\s+/g, " ").toLowerCase();

/**
 * Resolves to { label, exists }, with the gallery's spelling of a label that it has.
 * `value` is the label to be renamed. `none` is the text of a button that chooses no label.
 * `likely` are the suggestions until something is typed, each as { label, example }.
 */
export function askLabel(
  title,
  {
    action,
    value = "",
    note = "Choose a label, or type a new one.",
    none,
    likely,
    ifNew = "will be a new label",
  },
) {
  return modal(title, (close) => {
    const input = h("input", {
      value,
      autofocus: true,
      autocomplete: "off",
      maxlength: 1000,
      placeholder: "Type a label",
      "aria-label": "Label",
    });
    const list = h(".suggestions");
    const hint = h("p.quiet", { role: "status" }, note);
    const typed = () => input.value.trim();
    const labelsWith = (containing) => get("v1/labels", { containing, limit: SUGGESTIONS });

    async function suggest() {
      const text = typed();
      try {
        const labels = !text && likely?.length ? likely : await labelsWith(text === value ? "" : text);
        if (text !== typed()) return;
        const isNew = text && text !== value && !labels.some((each) => folded(each.label) === folded(text));
        fill(list, labels.filter((each) => each.label !== value).map(suggestion));
        fill(hint, isNew ? `${quoted(text)} ${ifNew}.` : note);
      } catch (error) {
        fill(hint, error.message);
      }
    }

    function suggestion({ label, images, example }) {
      const content = [
        picture(example),
        h("span.grow", {}, label),
        images > 0 && h("span.quiet", {}, counted(images, "photo")),
      ];
      return button(content, () => close({ label, exists: true }), ".suggestion");
    }

    async function onsubmit(event) {
      event.preventDefault();
      const label = typed();
      if (!label) return fill(hint, "Type a label, or choose one.");
      try {
        const others = (await labelsWith(label)).map((each) => each.label).filter((each) => each !== value);
        const held = others.includes(label)
          ? label
          : label !== value && others.find((each) => folded(each) === folded(label));
        close({ label: held || label, exists: Boolean(held) });
      } catch (error) {
        fill(hint, error.message);
      }
    }

    input.addEventListener("input", suggest);
    input.addEventListener("focus", () => input.select(), { once: true });
    suggest();
    const noLabel = none && button(none, () => close({ label: "", exists: false }));
    return h(
      "form",
      { onsubmit },
      h(".bar.unbroken", {}, input, h("button.primary", {}, action)),
      hint,
      noLabel,
      list,
    );
  });
}
