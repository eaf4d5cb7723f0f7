// The review's decisions: making one, taking one's own back, and the list of past ones.
import { get, post, reviewer, settings } from "./api.js";
import { askAndMove, askAndRename } from "./changes.js";
import { modal } from "./dialogs.js";
import { button, counted, h, under, when } from "./dom.js";
import { change, leftAlone } from "./notices.js";
import { picture } from "./pictures.js";
import { empty, pagedList } from "./states.js";
import { zoomableRecord } from "./zoom.js";

const undone = []; // the history's entries that took a decision back, and what each decision was
let queue = Promise.resolve();

/** One after another, so that a quick undo waits for the decision that it means. */
const inOrder = (doing, work) => (queue = queue.then(() => change(doing, work)));
const wordFor = (same) => (same ? "Same" : "Different");
export const canRedo = () => undone.length > 0;
export const isIdentity = (label) => /^identity \d+$/.test(label);

/** `settle` overrules other reviewers. */
export function decide({ first, second }, same, settle) {
  return inOrder("Saving…", async () => {
    const reply = await post("v1/review", {
      first: first.id,
      second: second.id,
      labels: [first.label, second.label],
      same,
      reviewer,
      settle,
    });
    undone.length = 0;
    const saved = reply.disputed ? "another reviewer disagrees" : "saved";
    return {
      text: `${wordFor(same)}: ${reply.ids.length ? `${counted(reply.ids.length, "photo")} now ${under(reply.after)}` : saved}.`,
    };
  });
}

export function undoDecision() {
  return inOrder("Undoing…", async () => {
    const [last] = await get("v1/review/decisions", { reviewer, limit: 1 });
    if (!last?.change) return { text: "You have no decision left to undo." };
    const reply = await post(`v1/changes/${last.change}/undo`);
    undone.push({ change: reply.change, same: last.same });
    return { text: `Undone: ${wordFor(last.same)}.`, details: leftAlone([reply]) };
  });
}

export function redoDecision() {
  return inOrder("Redoing…", async () => {
    const last = undone.pop();
    if (!last) return { text: "There is nothing to redo." };
    const reply = await post(`v1/changes/${last.change}/undo`);
    return { text: `Redone: ${wordFor(last.same)}.`, details: leftAlone([reply]) };
  });
}

/** For a photo that has no name yet. That of an identity goes to all its photos. */
export function nameButton(record) {
  if (settings.read_only || (record.label !== null && !isIdentity(record.label))) return null;
  const name = () =>
    record.label ? askAndRename(record.label, "Name") : askAndMove([record], "Name this photo", "Name");
  return button("Name…", name, ".small", { "data-key": `name ${record.id}` });
}

export function decisionsSection() {
  const list = h("div");
  const fetch = (before, limit) => get("v1/review/decisions", { offset: before.length, limit });
  const nothing = () => empty("No decisions yet", "What is decided in the review is listed here.");
  const refresh = pagedList(list, {
    classes: ".list",
    text: "Loading the decisions…",
    fetch,
    render: row,
    nothing,
  });
  return {
    element: h(
      "section.narrow",
      {},
      h("a", { href: "#review" }, "‹ Review"),
      h("h1.title", {}, "Past decisions"),
      list,
    ),
    refresh,
  };
}

function row(decision) {
  const { first, second, same, disputed, time } = decision;
  const records = [first, second];
  const look = () =>
    modal(
      wordFor(same),
      () =>
        h(
          ".pair",
          {},
          records.filter(Boolean).map((record) => zoomableRecord(record)),
        ),
      ".wide",
    );
  const pictures = records.map((record) =>
    record ? picture(record.id) : h("span.picture", {}, h("span.quiet", {}, "Deleted")),
  );
  const names = records
    .map((record) => (record ? (record.label ?? "No label") : "A deleted photo"))
    .join(" · ");
  const facts = [
    decision.reviewer === reviewer ? "You" : "Another reviewer",
    time && when(time),
    disputed && "reviewers disagree",
  ];
  const words = h(
    ".grow",
    {},
    h("strong", {}, wordFor(same)),
    h("span.line", {}, names),
    h("span.quiet", {}, facts.filter(Boolean).join(" · ")),
  );
  const key = `${first?.id} ${second?.id}`;
  const flip =
    first &&
    second &&
    !settings.read_only &&
    button(`Change to ${wordFor(!same).toLowerCase()}`, () => decide(decision, !same, true), "", {
      "data-key": key,
    });
  return h(
    ".card.entry",
    {},
    button(pictures, look, ".tile.two", { "aria-label": `Enlarge ${names}`, "data-key": `look ${key}` }),
    words,
    flip,
  );
}
