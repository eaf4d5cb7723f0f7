// Waits, failures and empty lists, in words.
import { button, fill, h } from "./dom.js";

export const waiting = (text) => h("p.state.waiting", { role: "status" }, text);
export const empty = (title, ...more) => h(".state", {}, h("h2", {}, title), more.map(paragraph));
const paragraph = (content) => content && h("p", {}, content);

export function failure(error, retry) {
  return h(".state.failure", { role: "alert" }, paragraph(error.message), button("Try again", retry));
}

const newest = new WeakMap();

/**
 * Shows `text` in `place` until `fetch` answers. An answer that was overtaken is dropped.
 * What was there stays meanwhile, out of use, so that the page neither flashes nor jumps.
 */
export async function load(place, text, fetch, render) {
  const turn = {};
  newest.set(place, turn);
  place.classList.add("loaded");
  place.querySelector(":scope > .waiting")?.remove();
  for (const old of place.children) old.inert = true;
  place.append(waiting(text));
  try {
    const answer = await fetch();
    if (newest.get(place) === turn) fill(place, render(answer));
  } catch (error) {
    if (newest.get(place) === turn) fill(place, failure(error, () => load(place, text, fetch, render)));
  }
}

/** Adds a page of items to `grid` whenever its end is scrolled near. `fetch` gets all so far. */
export function endless(grid, pageSize, first, fetch, render) {
  const items = [];
  const end = h(".more");
  const more = () => load(end, "Loading more…", () => fetch(items), take);
  const watcher = new IntersectionObserver(
    (entries) => entries.some((entry) => entry.isIntersecting) && (watcher.disconnect(), more()),
    { rootMargin: "300px" },
  );
  function take(page) {
    items.push(...page);
    grid.append(...page.map(render));
    if (page.length >= pageSize) watcher.observe(end);
  }
  take(first);
  return [grid, end];
}
