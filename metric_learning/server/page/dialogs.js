// Modal dialogs, and the one that asks for a label.
import { get } from "./api.js";
import { button, counted, fill, h, quoted } from "./dom.js";
import { picture } from "./pictures.js";

/** `build(close)` gives the content. Resolves to what `close` was given; Escape gives undefined. */
export function modal(title, build, classes = "") {
  return new Promise((resolve) => {
    const dialog = h(`dialog${classes}`, { "aria-label": title });
    const close = (value) => (resolve(value), dialog.close());
    dialog.addEventListener("close", () => (resolve(), dialog.remove()));
    const dismiss = button("×", () => close(), ".plain", { "aria-label": "Close" });
    document.body.append(fill(dialog, h(".bar", {}, h("h2.grow", {}, title), dismiss), build(close)));
    dialog.showModal();
  });
}

const SUGGESTIONS = 6;

/** Resolves to { label, exists }. `none` is the text of a button that chooses no label. */
export function askLabel(title, { action, value = "", note, none }) {
  return modal(title, (close) => {
    const input = h("input", { value, autofocus: true, autocomplete: "off", maxlength: 1000, "aria-label": "Label" });
    const list = h(".suggestions");
    const hint = h("p.quiet", { role: "status" });
    const typed = () => input.value.trim();

    async function suggest() {
      const text = typed();
      try {
        const labels = await get("v1/labels", { containing: text, limit: SUGGESTIONS });
        if (text !== typed()) return;
        fill(list, labels.filter((each) => each.label !== value).map(suggestion));
        fill(hint, text && !labels.length ? `${quoted(text)} will be a new label.` : note);
      } catch (error) {
        fill(hint, error.message);
      }
    }

    function suggestion({ label, images, example }) {
      const content = [picture(example), h("span.grow", {}, label), h("span.quiet", {}, counted(images, "photo"))];
      return button(content, () => close({ label, exists: true }), ".suggestion");
    }

    async function submit(event) {
      event.preventDefault();
      const label = typed();
      if (!label) return fill(hint, "Type a label, or choose one.");
      try {
        close({ label, exists: (await get("v1/images", { label, limit: 1 })).length > 0 });
      } catch (error) {
        fill(hint, error.message);
      }
    }

    input.placeholder = "Type a label";
    input.addEventListener("input", suggest);
    input.addEventListener("focus", () => input.select(), { once: true });
    suggest();
    return h(
      "form",
      { onsubmit: submit },
      h(".bar.unbroken", {}, input, h("button.primary", {}, action)),
      hint,
      list,
      none && button(none, () => close({ label: "" })),
    );
  });
}
