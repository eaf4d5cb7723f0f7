// The bar at the bottom: what is being done, what was done, and the way to undo that.
import { plain, post } from "./api.js";
import { button, counted, fill, h } from "./dom.js";

const DOUBLE_TAP_MS = 500;
const DOUBLE_TAP_PIXELS = 24;
const bar = document.getElementById("notices");
const slow = h(
  ".notice",
  { hidden: true },
  h("span.waiting", {}, "The server is slow to answer. Still waiting…"),
);
const latest = h(".latest");
fill(bar, slow, latest);

const dismiss = () => fill(latest);
const closer = () => button("×", dismiss, ".plain", { "aria-label": "Dismiss" });
const listOf = (lines) =>
  lines.length > 0 &&
  h(
    "ul",
    { tabindex: 0 },
    lines.map((line) => h("li", {}, line)),
  );

/** A notice of its own, which others do not replace. */
export const showBeside = (notice) => bar.prepend(notice);

export function showError(error) {
  fill(latest, h(".notice.failure", { role: "alert" }, h("span", {}, error.message), closer()));
}

/** `changes` are the entries of the server's history that the button reverses. */
export function showDone({ text, changes = [], details = [], reverse = "Undo" }) {
  const entries = changes.filter(Boolean);
  const undoer = entries.length > 0 && button(reverse, () => undo(entries, text, reverse), ".undo");
  fill(latest, h(".notice", {}, h("span.grow", {}, text), undoer, closer(), listOf(details)));
}

/** Presses the notice's button, if it is this one. */
export function undoShown(verb) {
  const shown = latest.querySelector(".undo");
  if (shown?.textContent === verb) shown.click();
}

/** Reverses entries, newest first. `verb` is "Redo" if they are undos themselves. */
export function undo(entries, text, verb = "Undo") {
  return change("Undoing…", async () => {
    const replies = [];
    for (const entry of entries.toReversed()) {
      replies.push(await post(`v1/changes/${entry}/undo`));
      dispatchEvent(new CustomEvent("undone", { detail: entry }));
    }
    const changes = replies.map((reply) => reply.change).filter(Boolean);
    const what = text.replace(/^(Undone|Redone): /, "");
    const done = changes.length
      ? `${verb === "Undo" ? "Undone" : "Redone"}: ${what}`
      : "Nothing was left to undo.";
    return { text: done, changes, details: leftAlone(replies), reverse: verb === "Undo" ? "Redo" : "Undo" };
  });
}

export function leftAlone(replies) {
  const counts = new Map();
  for (const { reason } of replies.flatMap((reply) => reply.skipped))
    counts.set(reason, (counts.get(reason) ?? 0) + 1);
  return [...counts].map(
    ([reason, count]) => `${counted(count, "thing was", "things were")} left alone. ${plain(`${reason}.`)}`,
  );
}

let lastClick, changingClick;

/** Runs `work`, which gives what `showDone` takes. Resolves to that, or to null if it failed. */
export async function change(doing, work) {
  changingClick = lastClick;
  fill(latest, doing && h(".notice", {}, h("span.waiting", {}, doing)));
  try {
    const done = await work();
    showDone(done);
    dispatchEvent(new Event("changed"));
    return done;
  } catch (error) {
    showError(error);
    if ([404, 409].includes(error.status)) dispatchEvent(new Event("changed")); // by someone else
    return null;
  }
}

// The second half of a double tap would land on whatever the first half has put there.
addEventListener(
  "click",
  (event) => {
    if (!event.detail) return;
    const distance =
      changingClick &&
      Math.hypot(event.clientX - changingClick.clientX, event.clientY - changingClick.clientY);
    if (
      changingClick &&
      event.timeStamp - changingClick.timeStamp < DOUBLE_TAP_MS &&
      distance < DOUBLE_TAP_PIXELS
    ) {
      event.preventDefault();
      event.stopPropagation();
    } else lastClick = event;
  },
  true,
);
addEventListener("keydown", () => (lastClick = null), true); // what a key changes, no tap did

// An error goes once something that was tried after it has worked.
for (const type of ["click", "keydown", "drop", "paste", "change", "hashchange"]) {
  addEventListener(type, () => latest.querySelector(".failure")?.classList.add("seen"), true);
}
addEventListener("answered", () => latest.querySelector(".failure.seen")?.remove());
addEventListener("slow", (event) => (slow.hidden = !event.detail));
