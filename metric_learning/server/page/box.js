// The query photo with its boxes: the open one, which a pointer or the keys draw, and named others.
// A box is [left, top, right, bottom] in the pixels of the upright photo, whose `size` is the server's.
import { button, fill, h } from "./dom.js";

const SMALLEST = 0.02;
const KEY_STEP = 0.04;
const DRAG_PIXELS = 5;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
export const BY_KEYS = "Arrows move a box, Shift and arrows resize it, and Escape clears it.";
const within = (value, low = 0, high = 1) => Math.max(low, Math.min(high, value));

/** `onBox` gets each box that the user makes, or null for none. */
export function boxable({ image, size }, onBox) {
  const [outline, others] = [h(".outline", { hidden: true }), h(".things")];
  const element = h(
    ".boxable",
    { tabindex: 0, role: "group", "aria-label": `Your photo. ${BY_KEYS}` },
    image,
    outline,
    others,
  );
  element.style.setProperty("--ratio", size[0] / size[1]);
  const sharesOf = (box) => box.map((edge, side) => within(edge / size[side % 2]));
  let open = null; // in shares of the width and the height
  let pressed, before;

  function place(part, [left, top, right, bottom]) {
    part.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
    return part;
  }

  function draw(shares) {
    open = shares;
    outline.hidden = !open;
    if (open) place(outline, open);
  }

  function report() {
    const [left, top, right, bottom] = open.map((share, side) => Math.round(share * size[side % 2]));
    onBox(
      [Math.min(left, right - 1), Math.min(top, bottom - 1), right, bottom].map((edge, side) =>
        Math.max(edge, side < 2 ? 0 : 1),
      ),
    );
  }

  function spot(event) {
    const { left, top, width, height } = image.getBoundingClientRect();
    return [within((event.clientX - left) / width), within((event.clientY - top) / height)];
  }

  // A finger scrolls the page, unless the user has asked to draw.
  const isDrawing = () => element.classList.contains("drawing");
  function setDrawing(isOn) {
    element.classList.toggle("drawing", isOn);
    drawButton.ariaPressed = String(isOn);
    fill(drawButton, isOn ? "Now drag on the photo" : "Draw a box");
  }
  const drawButton = button("Draw a box", () => setDrawing(!isDrawing()), ".draw");

  element.onpointerdown = (event) => {
    pressed =
      event.button === 0 && event.isPrimary && (event.pointerType === "mouse" || isDrawing()) ? event : null;
    before = open;
  };
  element.onpointermove = (event) => {
    if (event.pointerId !== pressed?.pointerId || !event.buttons) return;
    // Up to here it may be a click on a named box.
    if (
      open === before &&
      Math.hypot(event.clientX - pressed.clientX, event.clientY - pressed.clientY) < DRAG_PIXELS
    )
      return;
    element.setPointerCapture(event.pointerId);
    const [[x, y], [startX, startY]] = [spot(event), spot(pressed)];
    draw([Math.min(x, startX), Math.min(y, startY), Math.max(x, startX), Math.max(y, startY)]);
  };
  element.onpointerup = element.onpointercancel = (event) => {
    if (event.pointerId !== pressed?.pointerId) return;
    pressed = null;
    if (open === before) return;
    if (event.type === "pointercancel" || Math.min(open[2] - open[0], open[3] - open[1]) < SMALLEST)
      return draw(before);
    setDrawing(false);
    report();
  };

  element.onkeydown = (event) => {
    if (event.key === "Escape" && open) return onBox(null);
    if (!ARROWS[event.key] || event.altKey) return;
    event.preventDefault();
    element.focus({ preventScroll: true });
    const [left, top, right, bottom] = open ?? [0.25, 0.25, 0.75, 0.75];
    const [across, down] = ARROWS[event.key].map((direction) => direction * KEY_STEP);
    if (event.shiftKey) {
      draw([left, top, within(right + across, left + SMALLEST), within(bottom + down, top + SMALLEST)]);
    } else {
      const [x, y] = [within(across, -left, 1 - right), within(down, -top, 1 - bottom)];
      draw([left + x, top + y, right + x, bottom + y]);
    }
    report();
  };

  /** `named` are { box, name, tone, onOpen }. Small ones lie on top, so that each can be reached. */
  function show(box, named) {
    draw(box && sharesOf(box));
    const area = ({ box }) => (box[2] - box[0]) * (box[3] - box[1]);
    const marker = ({ box, name, tone, onOpen }) =>
      place(button(h("span", {}, name), onOpen, `.thing.${tone}`, { title: name }), sharesOf(box));
    if (others.contains(document.activeElement)) element.focus({ preventScroll: true });
    fill(others, named.toSorted((one, other) => area(other) - area(one)).map(marker));
  }

  return { element, drawButton, show };
}

/** The part of the photo in the box, as a blob. */
export function cut({ image, size }, box) {
  const scale = image.naturalWidth / size[0];
  const [left, top, right, bottom] = (box ?? [0, 0, ...size]).map((edge) => edge * scale);
  const canvas = h("canvas", { width: Math.ceil(right - left), height: Math.ceil(bottom - top) });
  canvas.getContext("2d").drawImage(image, -left, -top);
  return new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.95));
}
