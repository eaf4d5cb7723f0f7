// A box on the query photo, drawn with a pointer or with the keys.
import { h } from "./dom.js";

const SMALLEST = 0.03;
const KEY_STEP = 0.04;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const HELP = "Your photo. Arrows move a box, Shift and arrows resize it, Enter searches, Escape clears it.";
const within = (value, low = 0, high = 1) => Math.max(low, Math.min(high, value));

/** `onBox` gets [left, top, right, bottom] in the image's pixels, or null for all of it. */
export function boxable(image, onBox) {
  const outline = h(".outline", { hidden: true });
  const element = h(".boxable", { tabindex: 0, role: "application", "aria-label": HELP }, image, outline);
  let box = null; // in shares of the width and the height
  let start, before;

  function draw(edges) {
    box = edges;
    outline.hidden = !box;
    if (box) outline.style.inset = [box[1], 1 - box[2], 1 - box[3], box[0]].map((x) => `${100 * x}%`).join(" ");
  }

  function report() {
    const sides = [image.naturalWidth, image.naturalHeight];
    onBox(box && box.map((share, edge) => (edge < 2 ? Math.floor : Math.ceil)(share * sides[edge % 2])));
  }

  function spot(event) {
    const { left, top, width, height } = image.getBoundingClientRect();
    return [within((event.clientX - left) / width), within((event.clientY - top) / height)];
  }

  element.onpointerdown = (event) => {
    if (event.button !== 0) return;
    element.setPointerCapture(event.pointerId);
    [start, before] = [spot(event), box];
  };
  element.onpointermove = (event) => {
    if (!element.hasPointerCapture(event.pointerId)) return;
    const [x, y] = spot(event);
    draw([Math.min(x, start[0]), Math.min(y, start[1]), Math.max(x, start[0]), Math.max(y, start[1])]);
  };
  element.onpointerup = (event) => {
    if (!element.hasPointerCapture(event.pointerId) || box === before) return;
    if (Math.min(box[2] - box[0], box[3] - box[1]) < SMALLEST) draw(before);
    else report();
  };
  element.onpointercancel = () => draw(before);

  const clear = () => (draw(null), report());
  element.onkeydown = (event) => {
    if (event.key === "Enter") return report();
    if (event.key === "Escape") return clear();
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    const [left, top, right, bottom] = box ?? [0.25, 0.25, 0.75, 0.75];
    const [across, down] = ARROWS[event.key].map((direction) => direction * KEY_STEP);
    if (event.shiftKey) {
      draw([left, top, within(right + across, left + SMALLEST), within(bottom + down, top + SMALLEST)]);
    } else {
      const [x, y] = [within(across, -left, 1 - right), within(down, -top, 1 - bottom)];
      draw([left + x, top + y, right + x, bottom + y]);
    }
  };
  return { element, clear };
}

/** The part of `image` in the box, as a blob. */
export function cut(image, [left, top, right, bottom]) {
  const canvas = h("canvas", { width: right - left, height: bottom - top });
  canvas.getContext("2d").drawImage(image, -left, -top);
  return new Promise((resolve) => canvas.toBlob(resolve));
}
