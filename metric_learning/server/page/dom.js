// Elements are made only here. Children are appended as text, so nothing typed becomes markup.

const SVG_TAGS = ["svg", "circle"];

/** `h("p.quiet", { title: "…", onclick }, "text", element)`. False and null children are left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag || "div");
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** It takes no second click until `action` has finished. */
export function button(text, action, classes = "", attributes = {}) {
  let isBusy = false;
  async function onclick(event) {
    if (isBusy || event.currentTarget.ariaDisabled === "true") return;
    isBusy = true;
    try {
      await action();
    } finally {
      isBusy = false;
    }
  }
  return h(`button${classes}`, { type: "button", onclick, ...attributes }, text);
}

// The browser counts a double click. Its second half is meant for the control that got the first,
// and not for another that the first has put in its place.
let clicked;
function keepToOneControl(event) {
  const control = event.target.closest("button, a, label");
  if (event.detail !== 2 || control === clicked) return (clicked = control);
  event.preventDefault();
  event.stopPropagation();
}
addEventListener("click", keepToOneControl, true);

/** A button that is `disabled` would lose the focus. */
export const enable = (element, isEnabled) => (element.ariaDisabled = String(!isEnabled));

/** A button that opens the device's files, or with `capture` its camera. */
export function fileButton(text, onFiles, classes = "", attributes = {}) {
  const input = h("input", {
    type: "file",
    accept: "image/*,.heic,.heif,.tif,.tiff",
    hidden: true,
    ...attributes,
  });
  input.addEventListener("change", () => {
    if (input.files.length) onFiles([...input.files]);
    input.value = "";
  });
  return [button(text, () => input.click(), classes), input];
}

/** Calls `onText` when the typing pauses. */
export function searchField(name, onText) {
  const field = h("input.grow", { type: "search", placeholder: name, "aria-label": name });
  let pause;
  field.addEventListener("input", () => {
    clearTimeout(pause);
    pause = setTimeout(onText, 150);
  });
  return field;
}

export const randomName = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export function counted(count, one, many = `${one}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
}

/** As people count: sku 2 before sku 10. */
export const byNumbers = new Intl.Collator([], { numeric: true }).compare;
export const quoted = (label) => `“${label}”`;
export const under = (label) => (label ? `under ${quoted(label)}` : "without a label");
export const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const fileName = (record) => record.path.split(/[\\/]/).pop();
export const attributesOf = (record) =>
  Object.entries(record.attributes)
    .map((pair) => pair.join(": "))
    .join(" · ");
