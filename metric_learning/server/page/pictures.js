// The gallery's pictures. They are fetched by script, since an <img> cannot send the token.
import { get } from "./api.js";
import { h } from "./dom.js";

export const THUMBNAIL = 320;
export const LARGE = 2048;
const AT_ONCE = 4; // leaves the browser a connection for what the user asks next
const KEPT = 300;

const blobs = new Map();
const queue = [];
let running = 0;

async function inTurn(work) {
  if (running >= AT_ONCE) await new Promise((resolve) => queue.push(resolve));
  else running += 1;
  try {
    return await work();
  } finally {
    if (queue.length)
      queue.pop()(); // the newest first: it is the one on the screen
    else running -= 1;
  }
}

export function fetchPicture(id, size) {
  const key = `${id} ${size}`;
  if (!blobs.has(key)) {
    if (blobs.size >= KEPT) blobs.delete(blobs.keys().next().value);
    blobs.set(
      key,
      inTurn(() => get(`v1/images/${id}/picture`, { size })),
    );
    blobs.get(key).catch(() => blobs.delete(key));
  }
  return blobs.get(key);
}

/** Resolves to an <img> that is ready to show. */
export async function imageOf(blob, alt) {
  const image = h("img", { alt, src: URL.createObjectURL(blob), draggable: "false" });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  return image;
}

/**
 * A frame that fills itself once it is near the screen. `fetch` resolves to a blob.
 * The frame's `shown` resolves to its <img>, or to null if there is none to be had.
 */
export function frame(fetch, alt = "") {
  const element = h("span.picture.loading");
  const nearScreen = new Promise((resolve) => {
    const watcher = new IntersectionObserver(
      (entries) => entries.some((entry) => entry.isIntersecting) && (watcher.disconnect(), resolve()),
      { rootMargin: "200px" },
    );
    watcher.observe(element);
  });
  element.shown = nearScreen
    .then(async () => element.appendChild(await imageOf(await fetch(), alt)))
    .catch((error) => (element.append(h("span.quiet", { title: error.message }, "No picture")), null))
    .finally(() => element.classList.remove("loading"));
  return element;
}

export const picture = (id, alt = "", size = THUMBNAIL) => frame(() => fetchPicture(id, size), alt);
export const fetchFromTrash = (id) => inTurn(() => get(`v1/trash/${id}/picture`, { size: THUMBNAIL }));
