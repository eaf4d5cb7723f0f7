// Large pictures side by side, each of which can be enlarged and moved.
import { modal } from "./dialogs.js";
import { attributesOf, button, fileName, h } from "./dom.js";
import { linkTo } from "./links.js";
import { LARGE, picture } from "./pictures.js";

const STEP = 1.5;
const MOST = 12;
const clamp = (value, limit) => Math.max(-limit, Math.min(limit, value));
const distance = (one, other) =>
  Math.max(1, Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY));

/** A figure around a frame of pictures.js, with wheel, drag, pinch, double click, keys and buttons. */
export function zoomable(frame, title, detail, action) {
  const view = h(
    ".view",
    { tabindex: 0, role: "group", "aria-label": `${title}. Plus and minus zoom, arrows move.` },
    frame,
  );
  let [scale, x, y] = [1, 0, 0];

  function move(right, down) {
    x = clamp(x + right, (view.clientWidth * (scale - 1)) / 2);
    y = clamp(y + down, (view.clientHeight * (scale - 1)) / 2);
    frame.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
    frame.style.setProperty("--zoom", scale);
    view.classList.toggle("zoomed", scale > 1);
  }

  /** The spot under `pointer`, or the centre, stays where it is. */
  function zoom(factor, pointer) {
    const { left, top, width, height } = view.getBoundingClientRect();
    const [spotX, spotY] = pointer
      ? [pointer.clientX - left - width / 2, pointer.clientY - top - height / 2]
      : [0, 0];
    const growth = Math.max(1, Math.min(MOST, scale * factor)) / scale;
    scale *= growth;
    move((x - spotX) * (growth - 1), (y - spotY) * (growth - 1));
  }

  const keys = {
    "+": () => zoom(STEP),
    "=": () => zoom(STEP),
    "-": () => zoom(1 / STEP),
    ArrowLeft: () => move(40, 0),
    ArrowRight: () => move(-40, 0),
    ArrowUp: () => move(0, 40),
    ArrowDown: () => move(0, -40),
  };
  view.onkeydown = (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    keys[event.key]();
  };
  view.onwheel = (event) => (event.preventDefault(), zoom(Math.exp(-event.deltaY / 400), event));
  view.ondblclick = (event) => zoom(scale > 1 ? 0 : 3, event);
  const pointers = new Map();
  view.onpointerdown = (event) => (
    view.setPointerCapture(event.pointerId),
    pointers.set(event.pointerId, event)
  );
  view.onpointerup = view.onpointercancel = (event) => pointers.delete(event.pointerId);
  view.onpointermove = (event) => {
    const last = pointers.get(event.pointerId);
    if (!last) return;
    const other = [...pointers.values()].find((each) => each !== last);
    if (other)
      zoom(distance(event, other) / distance(last, other), other); // the still finger holds its spot
    else move(event.clientX - last.clientX, event.clientY - last.clientY);
    pointers.set(event.pointerId, event);
  };
  const controls = h(
    ".controls",
    {},
    button("+", keys["+"], ".square", { "aria-label": "Zoom in" }),
    button("−", keys["-"], ".square", { "aria-label": "Zoom out" }),
  );
  const words = h(
    "span.line",
    { title: `${title}\n${detail}` },
    h("strong", {}, title),
    h("span.quiet", {}, detail),
  );
  const figure = h("figure.zoom", {}, view, controls, h("figcaption", {}, words, action));
  return Object.assign(figure, { shown: frame.shown });
}

export function zoomableRecord(record, action) {
  const title = record.label ?? "No label";
  return zoomable(
    picture(record.id, title, LARGE),
    title,
    [attributesOf(record), fileName(record)].filter(Boolean).join(" · "),
    action,
  );
}

/** In full, where a caption has room for one line. */
export function attributeList({ attributes }) {
  const rows = Object.entries(attributes).map(([key, value]) => [h("dt", {}, key), h("dd", {}, value)]);
  return rows.length > 0 && h("dl", {}, rows);
}

export async function enlarge(record) {
  const content = (close) => [
    zoomableRecord(
      record,
      button("Find similar", () => close(true), ".small"),
    ),
    attributeList(record),
  ];
  if (await modal(fileName(record), content, ".wide")) location.hash = linkTo("search", { like: record.id });
}
