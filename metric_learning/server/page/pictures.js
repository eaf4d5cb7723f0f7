// The gallery's pictures. They are fetched by script, since an <img> cannot send the token.
import { getBlob } from "./api.js";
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
    if (queue.length) queue.pop()(); // the newest first: it is the one on the screen
    else running -= 1;
  }
}

export function fetchPicture(id, size) {
  const key = `${id} ${size}`;
  if (!blobs.has(key)) {
    if (blobs.size >= KEPT) blobs.delete(blobs.keys().next().value);
    blobs.set(key, inTurn(() => getBlob(`v1/images/${id}/picture`, { size })));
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

/** A frame that fills itself once it is near the screen. `fetch` resolves to a blob. */
export function frame(fetch, alt) {
  const element = h("span.picture.loading");
  const watcher = new IntersectionObserver(
    async (entries) => {
      if (!entries.some((entry) => entry.isIntersecting)) return;
      watcher.disconnect();
      try {
        element.append(await imageOf(await fetch(), alt));
      } catch (error) {
        element.append(h("span.quiet", { title: error.message }, "This photo cannot be shown"));
      }
      element.classList.remove("loading");
    },
    { rootMargin: "200px" },
  );
  watcher.observe(element);
  return element;
}

export const picture = (id, alt = "", size = THUMBNAIL) => frame(() => fetchPicture(id, size), alt);
