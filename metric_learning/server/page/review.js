// The Review section: one pair at a time, answered as the same or different.
import { download, get, reviewer, settings } from "./api.js";
import {
  askWhichLabel,
  canRedo,
  decide,
  hasTwoNames,
  isIdentity,
  nameButton,
  redoDecision,
  undoDecision,
} from "./decisions.js";
import { button, counted, enable, fill, h, quoted } from "./dom.js";
import { labelLink } from "./links.js";
import { showError } from "./notices.js";
import { LARGE, fetchPicture, picture } from "./pictures.js";
import { empty, load } from "./states.js";
import { zoomableRecord } from "./zoom.js";

const KINDS = {
  "": "All open",
  group: "Proposed groups",
  unlabelled: "Unlabelled",
  suspect: "Suspect labels",
  disputed: "Disputed",
};
const IDENTITIES_SHOWN = 60;
const isSuspect = (pair) => pair?.kind === "suspect" && hasTwoNames(pair);
const keyOf = ({ first, second }) => [first.id, second.id].sort().join();

export function reviewSection() {
  const [progress, stage] = [h(".progress.grow"), h(".pairs")];
  const skipped = new Set();
  let kind = "";
  let pair = null; // null while the next is on its way
  let isSeen = false; // no key counts for a pair until both its photos have appeared

  function setPair(next, seen = false) {
    [pair, isSeen] = [next, seen];
    for (const each of [same, ...names, different]) enable(each, isSeen);
    enable(skip, Boolean(pair));
    enable(redo, canRedo());
  }

  function refresh() {
    setPair(null);
    async function fetch() {
      const queue = await get("v1/review", { reviewer, limit: skipped.size + 2, ...(kind && { kind }) });
      return {
        ...queue,
        unnamed: queue.to_go
          ? []
          : await get("v1/labels", { containing: "identity ", limit: IDENTITIES_SHOWN }),
      };
    }
    return load(stage, "Finding pairs to compare…", fetch, show);
  }

  function show(queue) {
    const [next, afterNext] = queue.pairs.filter((each) => !skipped.has(keyOf(each)));
    const left = { ...queue.left, disputed: queue.disputed, "": queue.to_go };
    for (const [name, chip] of chips) {
      fill(chip, KINDS[name], h("span.count", {}, left[name]));
      chip.setAttribute("aria-pressed", name === kind);
      chip.classList.toggle("none", !left[name] && name !== kind);
    }
    fill(progress, progressOf(queue));
    setPair(next);
    same.hidden = isSuspect(next);
    for (const each of names) each.hidden = !same.hidden;
    if (same.hidden)
      [next.first, next.second].forEach(({ label }, side) =>
        fill(names[side].firstChild, `Both are ${quoted(label)}`),
      );
    if (!next) return finished(queue, left[kind]);
    const figures = [next.first, next.second].map((record) => zoomableRecord(record, nameButton(record)));
    Promise.all(figures.map((figure) => figure.shown)).then((images) => {
      if (pair === next) setPair(next, images.every(Boolean));
      if (afterNext) for (const { id } of [afterNext.first, afterNext.second]) fetchPicture(id, LARGE);
    });
    return [h("h1.question", {}, question(next)), h(".pair", {}, figures)];
  }

  function finished({ pairs, to_go, unlabelled, unnamed }, leftOfKind) {
    if (pairs.length)
      return empty(
        "Only skipped pairs are left",
        button("Show them again", () => (skipped.clear(), refresh())),
      );
    if (leftOfKind) return empty("Other reviewers have the remaining pairs", button("Look again", refresh));
    if (to_go)
      return empty(
        "No pairs of this kind",
        button("Show the others", () => choose("")),
      );
    const identities = unnamed.filter(({ label }) => isIdentity(label));
    const rest = unlabelled > 0 && [
      "You can name the ",
      h("a", { href: labelLink("") }, `${counted(unlabelled, "photo")} without a label`),
      " in the gallery.",
    ];
    const advice = identities.length
      ? "These identities have no name yet."
      : "Photos without a label, or with a doubtful one, appear here.";
    return h(
      ".finished",
      {},
      empty("Nothing to review", rest, advice),
      h(".grid", {}, identities.map(identityCard)),
    );
  }

  /** The pair on the screen is out of use until the server has answered. */
  async function holding(work) {
    setPair(null);
    if (!(await work())) refresh();
  }

  const saver = (asked) => (given) => decide(asked, { ...given, settle: asked.kind === "disputed" });
  function answer(given) {
    const save = saver(pair);
    return isSeen && holding(() => save(given));
  }
  const keys = {
    k: () => pair && (skipped.add(keyOf(pair)), refresh()),
    ...(!settings.read_only && {
      s: () => isSeen && (hasTwoNames(pair) ? askWhichLabel(pair, saver(pair)) : answer({ same: true })),
      1: () => isSuspect(pair) && answer({ same: true, label: pair.first.label }),
      2: () => isSuspect(pair) && answer({ same: true, label: pair.second.label }),
      d: () => answer({ same: false }),
      u: () => holding(undoDecision),
      r: () => holding(redoDecision),
    }),
  };
  const choose = (name) => ((kind = name), refresh());
  const chips = Object.keys(KINDS).map((name) => [name, button(KINDS[name], () => choose(name), ".chip")]);
  // Made once, so that a button keeps the focus from pair to pair.
  const choice = (text, key, classes) =>
    button(
      [h("span.lines", {}, text), h("kbd", { "aria-hidden": "true" }, key.toUpperCase())],
      keys[key],
      classes,
      {
        "aria-keyshortcuts": key,
      },
    );
  const [same, different] = [
    choice("Same", "s", ".primary.verdict-key"),
    choice("Different", "d", ".verdict-key"),
  ];
  const names = [choice("", "1", ".primary.name"), choice("", "2", ".primary.name"), choice("Other…", "s")];
  for (const each of names) each.hidden = true;
  const [skip, redo] = [choice("Skip", "k"), choice("Redo", "r")];
  const choices = settings.read_only
    ? [h("span.quiet", {}, "This gallery is read-only, so decisions cannot be saved."), skip]
    : [same, names, different, skip, choice("Undo", "u"), redo];
  const links = [
    h("a.small", { href: "#decisions" }, "Past decisions"),
    button("Download CSV", () => download("v1/images.csv").catch(showError), ".small"),
  ];
  const top = h(
    ".bar.overview",
    {},
    h(
      ".bar.chips",
      {},
      chips.map(([, chip]) => chip),
    ),
    progress,
    h(".bar", {}, links),
  );
  return {
    element: h("section.review", {}, top, stage, h(".bar.centred.choices", {}, choices)),
    refresh,
    keys,
  };
}

function question(pair) {
  const { kind, first, second } = pair;
  if (isSuspect(pair)) return "If these are the same, which label is right?";
  if (kind === "disputed") return "Reviewers disagree. Do these show the same thing?";
  if (first.label !== null && second.label !== null)
    return `Are ${quoted(first.label)} and ${quoted(second.label)} the same?`;
  return "Do these show the same thing?";
}

function progressOf({ decided, to_go, later, identities }) {
  const left = to_go + later;
  const facts = `${decided} decided, ${later ? "about " : ""}${left} to go · ${counted(identities, "identity", "identities")}`;
  return [
    h("span.quiet", {}, facts),
    h("progress", { value: decided, max: decided + left || 1, "aria-label": "Progress" }),
  ];
}

function identityCard({ label, images, example }) {
  const words = h(
    "span.grow",
    {},
    h("a.line", { href: labelLink(label) }, label),
    h("span.quiet", {}, counted(images, "photo")),
  );
  return h(".card.photo", {}, picture(example), h(".caption", {}, words, nameButton({ id: example, label })));
}
