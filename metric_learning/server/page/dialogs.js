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
    const depth = (history.state?.depth ?? 0) + 1; // one dialog may open over another
    let result, isLeaving;
    function close(value) {
      if (isLeaving) return;
      [result, isLeaving] = [value, true];
      history.back();
    }
    function leave() {
      if (history.state?.depth >= depth) return;
      removeEventListener("popstate", leave);
      isLeaving = true;
      dialog.close();
      dialog.remove();
      resolve(result);
      dispatchEvent(new Event("dialogclosed"));
    }
    const oncancel = (event) => event.target === dialog && (event.preventDefault(), close());
    const dialog = h(`dialog${classes}`, { "aria-label": title, oncancel, onclose: () => close() });
    const dismiss = button("×", () => close(), ".plain", { "aria-label": "Close" });
    document.body.append(
      fill(dialog, h(".bar.unbroken", {}, h("h2.grow", {}, title), dismiss), h(".trouble"), build(close)),
    );
    history.pushState({ depth }, "");
    addEventListener("popstate", leave);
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

/** Closes a dialog once `save` has worked, and takes no second request meanwhile. */
export function saving(save, close) {
  let isBusy = false;
  return async (value) => {
    if (isBusy) return;
    isBusy = true;
    const saved = await save(value).catch((error) => ((isBusy = false), Promise.reject(error)));
    if (saved) close(saved);
    else isBusy = false;
  };
}

const SUGGESTIONS = 6;
const folded = (label) => label.normalize().trim().replace(/\s+/g, " ").toLowerCase();

/**
 * `save` gets { label, exists }, with the gallery's spelling of a label that it has. The dialog
 * stays, with what was typed, until `save` gives something true, and resolves to that.
 * `value` is the label to be renamed. `none` is the text of a button that chooses no label.
 * `likely` are the suggestions until something is typed, each as { label, example }.
 */
export function askLabel(title, save, options) {
  const { action, value = "", note = "Choose a label, or type a new one.", none, likely } = options;
  const { ifNew = "will be a new label" } = options;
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

    const finish = saving(save, close);

    async function choose(label) {
      try {
        const others = (await labelsWith(label)).map((each) => each.label).filter((each) => each !== value);
        const held = others.includes(label)
          ? label
          : label !== value && others.find((each) => folded(each) === folded(label));
        await finish({ label: held || label, exists: Boolean(held) });
      } catch (error) {
        fill(hint, error.message);
      }
    }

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
        example ? picture(example) : h("span.picture"),
        h("span.grow", {}, label),
        images > 0 && h("span.quiet", {}, counted(images, "photo")),
      ];
      return button(content, () => choose(label), ".suggestion");
    }

    function onsubmit(event) {
      event.preventDefault();
      if (typed()) choose(typed());
      else fill(hint, "Type a label, or choose one.");
    }

    input.addEventListener("input", suggest);
    input.addEventListener("focus", () => input.select(), { once: true });
    suggest();
    const noLabel = none && button(none, () => finish({ label: "", exists: false }));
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
