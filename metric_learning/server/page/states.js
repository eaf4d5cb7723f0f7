// Waits, failures and empty lists, in words.
import { button, fill, h, quoted, searchField } from "./dom.js";

export const waiting = (text) => h("p.state.waiting", { role: "status" }, text);
export const empty = (title, ...more) => h(".state", {}, h("h2", {}, title), more.map(paragraph));
const paragraph = (content) => content && h("p", {}, content);

export function failure(error, retry) {
  return h(".state.failure", { role: "alert" }, paragraph(error.message), button("Try again", retry));
}

const loading = new WeakMap();
const nameOf = (control) => control.dataset.key ?? control.ariaLabel ?? control.textContent;

/**
 * Shows `text` in `place` until `fetch` answers. An answer that was overtaken is dropped, and
 * `fetch` can ask whether it is. What was there stays meanwhile, out of use, so that the page
 * neither flashes nor jumps. The focus goes back to the control that had it.
 */
export async function load(place, text, fetch, render) {
  const focused = place.contains(document.activeElement)
    ? nameOf(document.activeElement)
    : loading.get(place)?.focused;
  const turn = { focused };
  const isNewest = () => loading.get(place) === turn;
  loading.set(place, turn);
  place.classList.add("loaded");
  place.querySelector(":scope > .waiting")?.remove();
  for (const old of place.children) old.inert = true;
  place.append(waiting(text));
  try {
    const answer = await fetch(isNewest);
    if (isNewest()) fill(place, render(answer));
  } catch (error) {
    if (isNewest())
      fill(
        place,
        failure(error, () => load(place, text, fetch, render)),
      );
  }
  if (!isNewest()) return;
  loading.delete(place);
  if (focused !== undefined && document.activeElement === document.body) {
    const controls = [...place.querySelectorAll("a, button, input")];
    place.tabIndex = -1;
    (controls.find((control) => nameOf(control) === focused) ?? place).focus({ preventScroll: true });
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

/**
 * A list that the server searches and gives in pages: `fetch(before, { containing, limit })` gives
 * one. `refresh` loads as many items as were there, so that the place in the list is kept.
 */
export function searchableList(prompt, { classes, text, fetch, render, nothing, pageSize = 60 }) {
  const [list, field] = [h("div"), searchField(prompt, refresh)];
  let items = h(classes);
  function refresh() {
    const containing = field.value.trim();
    const limit = Math.min(10_000, pageSize * Math.max(1, Math.ceil(items.children.length / pageSize)));
    function show(first) {
      items = h(classes);
      if (!first.length)
        return containing ? empty(`Nothing contains ${quoted(containing)}`, "Try fewer letters.") : nothing();
      return endless(
        items,
        pageSize,
        first,
        (before) => fetch(before, { containing, limit: pageSize }),
        render,
      );
    }
    return load(list, text, () => fetch([], { containing, limit }), show);
  }
  return { field, list, refresh };
}
