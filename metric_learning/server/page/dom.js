// Elements are made only here. Children are appended as text, so nothing typed becomes markup.

/** `h("p.quiet", { title: "…", onclick }, "text", element)`. False and null children are left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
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

export function button(text, onclick, classes = "", attributes = {}) {
  return h(`button${classes}`, { type: "button", onclick, ...attributes }, text);
}

/** A button that opens the device's files, or with `capture` its camera. */
export function fileButton(text, onFiles, classes = "", attributes = {}) {
  const input = h("input", { type: "file", accept: "image/*,.heic,.heif", hidden: true, ...attributes });
  input.addEventListener("change", () => {
    if (input.files.length) onFiles([...input.files]);
    input.value = "";
  });
  return [button(text, () => input.click(), classes), input];
}

export function counted(count, one, many = `${one}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
}

export const quoted = (label) => `“${label}”`;
export const fileName = (record) => record.path.split(/[\\/]/).pop();
export const attributesOf = (record) => Object.entries(record.attributes).map((pair) => pair.join(": ")).join(" · ");
