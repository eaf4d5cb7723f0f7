// The bar at the bottom: what is being done, what was done, and the way to undo it.
import { button, fill, h } from "./dom.js";

const bar = document.getElementById("notices");
const undos = [];

export const dismiss = () => fill(bar);
const close = () => button("×", dismiss, ".plain", { "aria-label": "Dismiss" });

export function showWait(text) {
  fill(bar, h(".notice", {}, h("span.waiting", {}, text)));
}

export function showError(error) {
  fill(bar, h(".notice.failure", { role: "alert" }, h("span", {}, error.message), close()));
}

export function showDone(text, undo) {
  if (undo) undos.push({ text, undo });
  fill(bar, h(".notice", {}, h("span", {}, text), undo && button("Undo", undoLast), close()));
}

/** Takes back the newest change that has not been taken back. */
export async function undoLast() {
  const last = undos.pop();
  if (!last) return showDone("There is nothing to undo.");
  showWait("Undoing…");
  try {
    const skipped = await last.undo();
    const rest = skipped.length ? ` ${skipped.length} left alone: ${skipped[0].reason}.` : "";
    const earlier = undos.length > 0 && button("Undo more", undoLast);
    fill(bar, h(".notice", {}, h("span", {}, `Undone: ${last.text}${rest}`), earlier, close()));
  } catch (error) {
    showError(error);
  }
  dispatchEvent(new Event("changed"));
}

/** Runs `work`, which gives [what it did, how to undo that]. Resolves to whether it succeeded. */
export async function change(doing, work) {
  showWait(doing);
  try {
    showDone(...(await work()));
  } catch (error) {
    showError(error);
    return false;
  }
  dispatchEvent(new Event("changed"));
  return true;
}
