// The query photo with its boxes: the open one, which a pointer or the keys change, and the others.
// A box is [left, top, right, bottom] in the pixels of the upright photo, whose `size` is the server's.
import { button, fill, h } from "./dom.js";

const SMALLEST = 0.02; // of the photo's side
const KEY_STEP = 0.04; // of the photo's side
const DRAG_PIXELS = 5; // a shorter drag is a click
const TAG_PIXELS = 16; // the height of a box's name
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const CORNERS = [[0, 1], [2, 1], [0, 3], [2, 3]]; // prettier-ignore
export const BY_KEYS = "Arrows move a box, Shift and arrows resize it, and Escape leaves it.";

const within = (value, low = 0, high = 1) => Math.max(low, Math.min(high, value));
const area = ([left, top, right, bottom]) => Math.max(0, right - left) * Math.max(0, bottom - top);
const common = (one, other) =>
  area(one.map((edge, side) => (side < 2 ? Math.max : Math.min)(edge, other[side])));

/** Intersection over union. */
export const overlap = (one, other) => common(one, other) / (area(one) + area(other) - common(one, other));

/** `onAdd` gets a new box, and `onReplace` what the open one has become. */
export function boxable({ image, size }, { onAdd, onReplace, onLeave }) {
  const handles = CORNERS.map(() => h(".handle"));
  const [outline, others] = [h(".outline", { hidden: true }, handles), h(".things")];
  const attributes = { tabindex: 0, role: "group", "aria-label": `Your photo. ${BY_KEYS}` };
  const element = h(".boxable", attributes, image, outline, others);
  element.style.setProperty("--ratio", size[0] / size[1]);
  const sharesOf = (box) => box.map((edge, side) => within(edge / size[side % 2]));
  let open = null; // in shares of the width and the height
  let drag = null;
  let markers = [];

  function place(part, [left, top, right, bottom]) {
    part.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
    return part;
  }

  function draw(shares) {
    open = shares;
    outline.hidden = !open;
    if (open) place(outline, open);
  }

  /** In whole pixels, and at least one each way. */
  function openBox() {
    const [left, top, right, bottom] = open.map((share, side) => Math.round(share * size[side % 2]));
    const [x, y] = [Math.min(left, size[0] - 1), Math.min(top, size[1] - 1)];
    return [x, y, Math.max(right, x + 1), Math.max(bottom, y + 1)];
  }

  function spot(event) {
    const { left, top, width, height } = image.getBoundingClientRect();
    return [within((event.clientX - left) / width), within((event.clientY - top) / height)];
  }

  // A finger scrolls the page, unless the user has pressed one of these two.
  let pressed = null;
  const [drawButton, redrawButton] = [toggle("Draw a box", ".draw"), toggle("Draw this box again", "")];
  function toggle(text, classes) {
    const made = button(text, () => press(pressed === made ? null : made), classes);
    return Object.assign(made, { text });
  }
  function press(chosen) {
    pressed = chosen;
    element.classList.toggle("drawing", Boolean(chosen));
    for (const each of [drawButton, redrawButton]) {
      each.ariaPressed = String(each === chosen);
      fill(each, each === chosen ? "Now drag on the photo" : each.text);
    }
  }

  element.onpointerdown = (event) => {
    const corner = CORNERS[handles.indexOf(event.target)];
    drag = null;
    if (event.button !== 0 || !event.isPrimary || !(corner || pressed || event.pointerType === "mouse"))
      return;
    const anchor = corner ? corner.map((side) => open[(side + 2) % 4]) : spot(event);
    drag = {
      start: event,
      anchor,
      before: open,
      report: corner || pressed === redrawButton ? onReplace : onAdd,
    };
  };
  element.onpointermove = (event) => {
    if (event.pointerId !== drag?.start.pointerId || !event.buttons) return;
    const moved = Math.hypot(event.clientX - drag.start.clientX, event.clientY - drag.start.clientY);
    if (!drag.hasMoved && moved < DRAG_PIXELS) return;
    drag.hasMoved = true;
    element.setPointerCapture(event.pointerId);
    const [[x, y], [startX, startY]] = [spot(event), drag.anchor];
    draw([Math.min(x, startX), Math.min(y, startY), Math.max(x, startX), Math.max(y, startY)]);
  };
  element.onpointerup = element.onpointercancel = (event) => {
    if (event.pointerId !== drag?.start.pointerId) return;
    const { hasMoved, before, report } = drag;
    drag = null;
    if (!hasMoved) return;
    if (event.type === "pointercancel" || Math.min(open[2] - open[0], open[3] - open[1]) < SMALLEST)
      return draw(before);
    press(null);
    report(openBox());
  };

  element.onkeydown = (event) => {
    if (event.key === "Escape" && open) return onLeave();
    if (!ARROWS[event.key] || event.altKey) return;
    event.preventDefault();
    element.focus({ preventScroll: true });
    const report = open ? onReplace : onAdd;
    const [left, top, right, bottom] = open ?? [0.25, 0.25, 0.75, 0.75];
    const [across, down] = ARROWS[event.key].map((direction) => direction * KEY_STEP);
    if (event.shiftKey) {
      draw([left, top, within(right + across, left + SMALLEST), within(bottom + down, top + SMALLEST)]);
    } else {
      const [x, y] = [within(across, -left, 1 - right), within(down, -top, 1 - bottom)];
      draw([left + x, top + y, right + x, bottom + y]);
    }
    report(openBox());
  };

  /** `named` are { box, number, name, tone, onOpen }. Small ones lie on top, so that each can be reached. */
  function show(box, named) {
    if (!drag?.hasMoved) draw(box && sharesOf(box));
    redrawButton.hidden = !box;
    if (!box && pressed === redrawButton) press(null);
    if (others.contains(document.activeElement)) element.focus({ preventScroll: true });
    markers = named
      .toSorted((one, other) => area(other.box) - area(one.box))
      .map((each) => ({ ...each, shares: sharesOf(each.box), tag: h("span.tag") }));
    const outlined = ({ name, tone, onOpen, shares }) =>
      place(button("", onOpen, `.thing.${tone}`, { title: name, "aria-label": name }), shares);
    for (const { tag, tone } of markers) tag.classList.add(tone);
    fill(
      others,
      markers.map(outlined),
      markers.map((marker) => marker.tag),
    );
    placeTags(markers, element);
  }

  new ResizeObserver(() => placeTags(markers, element)).observe(element);
  return { element, buttons: [drawButton, redrawButton], show };
}

/** Above each box goes its whole name where that covers no other tag, and else its number. */
function placeTags(markers, { clientWidth: width, clientHeight: height }) {
  const ruler = h("canvas").getContext("2d");
  ruler.font = "12px sans-serif"; // as .tag in views.css
  const rooms = new Map();
  for (const textOf of [(each) => `${each.number}`, (each) => each.name]) {
    for (const marker of markers) {
      const length = ruler.measureText(textOf(marker)).width + 8;
      const left = Math.min(marker.shares[0] * width, width - length);
      const top = Math.max(0, marker.shares[1] * height - TAG_PIXELS);
      const room = [left, top, left + length, top + TAG_PIXELS];
      if (left < 0 || [...rooms].some(([other, taken]) => other !== marker && common(room, taken))) continue;
      rooms.set(marker, room);
      Object.assign(fill(marker.tag, textOf(marker)).style, { left: `${left}px`, top: `${top}px` });
    }
  }
  for (const marker of markers) marker.tag.hidden = !rooms.has(marker);
}

/** The part of the photo in the box, as a blob. */
export function cut({ image, size }, box) {
  const scale = image.naturalWidth / size[0];
  const [left, top, right, bottom] = (box ?? [0, 0, ...size]).map((edge) => edge * scale);
  const canvas = h("canvas", { width: Math.ceil(right - left), height: Math.ceil(bottom - top) });
  canvas.getContext("2d").drawImage(image, -left, -top);
  return new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.95));
}
