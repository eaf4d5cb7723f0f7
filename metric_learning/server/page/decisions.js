// The review's decisions: making one, taking one's own back, and the list of past ones.
import { get, post, reviewer, settings } from "./api.js";
import { askAndMove, askAndRename } from "./changes.js";
import { askLabel, confirm, modal } from "./dialogs.js";
import { button, counted, fileName, h, quoted, when } from "./dom.js";
import { change } from "./notices.js";
import { picture } from "./pictures.js";
import { empty, searchableList } from "./states.js";
import { zoomableRecord } from "./zoom.js";

const MOVES_SHOWN = 50;
const wordFor = (same) => (same ? "Same" : "Different");
export const isIdentity = (label) => /^identity \d+$/.test(label);
const isNamed = ({ label }) => label !== null && !isIdentity(label);
export const hasTwoNames = ({ first, second }) =>
  isNamed(first) && isNamed(second) && first.label !== second.label;

/** One after another, so that a quick undo waits for the decision that it means. */
let queue = Promise.resolve();
const inOrder = (...task) => (queue = queue.then(() => change(...task)));

/** This tab's undos that can be redone, each as { change, undoes }. They outlast a reload. */
const undos = () => JSON.parse(sessionStorage.undos ?? "[]");
const keepUndos = (list) => (sessionStorage.undos = JSON.stringify(list));
export const canRedo = () => undos().length > 0;

/** `answer` is { same, label, settle }. `verb` names the notice's button, if it needs its own. */
export function decide({ first, second }, answer, verb = null) {
  const request = {
    first: first.id,
    second: second.id,
    labels: [first.label, second.label],
    reviewer,
    ...answer,
  };
  async function askFirst(error) {
    if (error.code !== "needs_confirmation") throw error;
    const isMeant = await confirm(
      "Are you sure?",
      [h("p", {}, error.message), movesList(error.moves)],
      "Yes, do that",
    );
    return isMeant ? post("v1/review", { ...request, confirm: true }) : null;
  }
  async function save() {
    const reply = await post("v1/review", request).catch(askFirst);
    if (reply?.change) keepUndos([]);
    return reply;
  }
  return inOrder("Saving…", save, verb);
}

function movesList(moves) {
  const nameOf = (label) => (label ? quoted(label) : "no label");
  const row = (move) =>
    h(
      "li.entry",
      {},
      picture(move.id),
      h(
        ".grow",
        {},
        `From ${nameOf(move.before)} to ${nameOf(move.after)}`,
        h("span.quiet.line", {}, fileName(move)),
      ),
    );
  const rest =
    moves.length > MOVES_SHOWN &&
    h("li.quiet", {}, `And ${counted(moves.length - MOVES_SHOWN, "other photo")}.`);
  return moves.length > 0 && h("ul.folders", { tabindex: 0 }, moves.slice(0, MOVES_SHOWN).map(row), rest);
}

/** For two photos of one thing that have two names. `save` gets the answer to send. */
export function askWhichLabel({ first, second }, save) {
  return askLabel(
    "Which label is right for both?",
    ({ label }) => save({ same: true, ...(label && { label }) }),
    {
      action: "Save",
      likely: [first, second].map(({ id, label }) => ({ label, example: id })),
      none: "Both are: join the two labels",
    },
  );
}

export function undoDecision() {
  async function work() {
    const [last] = await get("v1/review/decisions", { reviewer, limit: 1 });
    if (!last?.change) return { summary: "You have no decision left to undo." };
    const reply = await post(`v1/changes/${last.change}/undo`);
    if (reply.change) keepUndos([...undos(), { change: reply.change, undoes: last.change }]);
    return reply;
  }
  return inOrder("Undoing…", work, null);
}

export function redoDecision() {
  async function work() {
    const last = undos().at(-1);
    const entry =
      last &&
      (await get(`v1/changes/${last.change}`, { limit: 1 }).catch((error) =>
        error.status === 404 ? null : Promise.reject(error),
      ));
    const reply =
      entry &&
      entry.undoes === last.undoes &&
      !entry.undone_by &&
      (await post(`v1/changes/${entry.id}/undo`));
    keepUndos(undos().slice(0, -1));
    return reply || { summary: "There is nothing to redo." };
  }
  return inOrder("Redoing…", work, null);
}

/** For a photo that has no name yet. That of an identity goes to all its photos. */
export function nameButton(record) {
  if (settings.read_only || isNamed(record)) return null;
  const name = () =>
    record.label ? askAndRename(record.label, "Name") : askAndMove([record], "Name this photo", [], "Name");
  return button("Name…", name, ".small", { "data-key": `name ${record.id}` });
}

export function decisionsSection() {
  const { field, list, refresh } = searchableList("Find a label or a file", {
    classes: ".list",
    text: "Loading the decisions…",
    fetch: (before, query) => get("v1/review/decisions", { ...query, offset: before.length }),
    render: row,
    nothing: () => empty("No decisions yet", "What is decided in the review is listed here."),
  });
  const heading = [h("a", { href: "#review" }, "‹ Review"), h("h1.title", {}, "Past decisions")];
  return { element: h("section.narrow", {}, heading, h(".bar.top", {}, field), list), refresh };
}

function row(decision) {
  const { first, second, same, disputed, overruled, time } = decision;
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
    overruled ? "overruled" : disputed && "reviewers disagree",
  ];
  const words = h(
    ".grow",
    {},
    h("strong", {}, wordFor(same)),
    h("span.line", {}, names),
    h("span.quiet", {}, facts.filter(Boolean).join(" · ")),
  );
  const key = `${first?.id} ${second?.id}`;
  const save = (answer) => decide(decision, { ...answer, settle: true }, "Undo");
  const reverse = () =>
    !same && hasTwoNames(decision) ? askWhichLabel(decision, save) : save({ same: !same });
  const flip =
    first &&
    second &&
    !settings.read_only &&
    button(`Change to ${wordFor(!same).toLowerCase()}`, reverse, "", {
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
