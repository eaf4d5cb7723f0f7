// The bar at the bottom: what is being done, the server's account of it, and the way to undo that.
import { post } from "./api.js";
import { button, fill, h } from "./dom.js";

const bar = document.getElementById("notices");
const slow = h(
  ".notice",
  { hidden: true },
  h("span.waiting", {}, "The server is slow to answer. Still waiting…"),
);
const latest = h(".latest");
fill(bar, slow, latest);

export const dismiss = () => fill(latest);

function notice(classes, text, action, lines = []) {
  const close = button("×", () => element.remove(), ".plain", { "aria-label": "Dismiss" });
  const list =
    lines.length > 0 &&
    h(
      "ul",
      { tabindex: 0 },
      lines.map((line) => h("li", {}, line)),
    );
  const element = h(`.notice${classes}`, {}, h("span.grow", {}, text), action, close, list);
  return element;
}

/** A notice of its own, which others do not replace. */
export const showBeside = (element) => (bar.prepend(element), element);
export const showList = (text, lines, action) => showBeside(notice("", text, action, lines));

/** A dialog covers the bar, so it shows its own errors. */
export function showError(error) {
  const inDialog = [...document.querySelectorAll("dialog .trouble")].at(-1);
  dismiss();
  if (inDialog) fill(inDialog, h("p.failure", { role: "alert" }, error.message));
  else fill(latest, Object.assign(notice(".failure", error.message), { role: "alert" }));
}

/** Presses the notice's button if it is this one, and says whether it was. */
export function pressShown(verb) {
  const shown = latest.querySelector(".undo");
  return shown?.textContent === verb && (shown.click(), true);
}

/** Reverses entries of the history, newest first. `verb` is "Redo" if they are undos themselves. */
export function undo(entries, verb = "Undo") {
  async function reverse() {
    const replies = [];
    for (const entry of entries.toReversed()) replies.push(await post(`v1/changes/${entry}/undo`));
    return replies;
  }
  return change("Undoing…", reverse, verb === "Undo" ? "Redo" : "Undo");
}

/**
 * Runs `work`, which gives the server's reply or several, and shows what they say. `verb` names the
 * button that reverses them. Resolves to what `work` gave, which is null if it failed or gave up.
 */
export async function change(doing, work, verb = "Undo") {
  fill(latest, doing && h(".notice", {}, h("span.waiting", {}, doing)));
  try {
    const done = await work();
    const replies = [done ?? []].flat();
    const entries = replies.map((reply) => reply.change).filter(Boolean);
    const undoer = verb && entries.length > 0 && button(verb, () => undo(entries, verb), ".undo");
    // A summary has the first reason.
    const skipped = replies.flatMap((reply) => reply.skipped?.slice(1) ?? []).map(({ reason }) => reason);
    fill(
      latest,
      replies.length > 0 && notice("", replies.map((reply) => reply.summary).join(" "), undoer, skipped),
    );
    dispatchEvent(new Event("changed"));
    return done;
  } catch (error) {
    showError(error);
    if ([404, 409].includes(error.status)) dispatchEvent(new Event("changed")); // by someone else
    return null;
  }
}

// An error goes once something that was tried after it has worked.
for (const type of ["click", "keydown", "drop", "paste", "change", "hashchange"]) {
  addEventListener(type, () => latest.querySelector(".failure")?.classList.add("seen"), true);
}
addEventListener("answered", () => latest.querySelector(".failure.seen")?.remove());
addEventListener("slow", (event) => (slow.hidden = !event.detail));
