// The Review section: one pair at a time, judged the same or different.
import { get, getBlob, reviewer, settings } from "./api.js";
import { decidePair } from "./changes.js";
import { button, counted, fill, h, quoted } from "./dom.js";
import { labelLink } from "./links.js";
import { showError, undoLast } from "./notices.js";
import { LARGE, fetchPicture } from "./pictures.js";
import { empty, load } from "./states.js";
import { zoomableRecord } from "./zoom.js";

const KINDS = { "": "All", group: "Proposed groups", unlabelled: "Unlabelled", suspect: "Suspect labels" };
const keyOf = ({ first, second }) => [first.id, second.id].sort().join();
const sum = (counts) => Object.values(counts).reduce((total, count) => total + count, 0);

export function reviewSection() {
  const [progress, stage] = [h(".progress.grow"), h(".pairs")];
  const skipped = new Set();
  let kind = "";
  let pair = null; // null while the next is on its way, so that no key is taken for it unseen

  function refresh() {
    pair = null;
    const query = { reviewer, limit: skipped.size + 2, ...(kind && { kind }) };
    load(stage, "Finding pairs to compare…", () => get("v1/review", query), show);
  }

  function show(queue) {
    const [next, following] = queue.pairs.filter((each) => !skipped.has(keyOf(each)));
    for (const [name, chip] of chips) {
      const left = name ? queue.left[name] : sum(queue.left);
      fill(chip, KINDS[name], h("span.count", {}, left));
      chip.setAttribute("aria-pressed", name === kind);
      chip.classList.toggle("none", !left && name !== kind);
    }
    fill(progress, progressOf(queue));
    pair = next;
    choices.hidden = !pair;
    if (!pair) return finished(queue);
    if (following) for (const { id } of [following.first, following.second]) fetchPicture(id, LARGE);
    return [h("h1.question", {}, question(pair)), h(".pair", {}, zoomableRecord(pair.first), zoomableRecord(pair.second))];
  }

  function finished({ left, unlabelled }) {
    if (kind ? left[kind] : sum(left)) {
      return empty("Only skipped pairs are left", button("Show them again", () => (skipped.clear(), refresh())));
    }
    if (sum(left)) return empty("No pairs of this kind", button("Show the others", () => choose("")));
    const rest = h("a", { href: labelLink("") }, `${counted(unlabelled, "photo")} without a label`);
    return empty(
      "Nothing to review",
      unlabelled ? ["You can name the ", rest, " in the gallery."] : "Photos without a label, or with a doubtful one, appear here.",
    );
  }

  async function decide(same) {
    if (!pair || settings.read_only) return;
    const judged = pair;
    pair = null;
    if (!(await decidePair(judged, same))) pair = judged;
  }

  const keys = {
    s: () => decide(true),
    d: () => decide(false),
    k: () => pair && (skipped.add(keyOf(pair)), refresh()),
    u: undoLast,
  };
  const choose = (name) => ((kind = name), refresh());
  const chips = Object.keys(KINDS).map((name) => [name, button(KINDS[name], () => choose(name), ".chip")]);
  const choice = (text, key, classes) => button([text, h("kbd", {}, key.toUpperCase())], keys[key], classes);
  const decisions = settings.read_only
    ? h("span.quiet", {}, "This gallery is read-only, so decisions cannot be saved.")
    : [choice("Same", "s", ".primary"), choice("Different", "d")];
  // Made once, so that a button keeps the focus from pair to pair.
  const choices = h(".bar.centred.choices", { hidden: true }, decisions, choice("Skip", "k"));
  const csv = button("Download CSV", () => download().catch(showError));
  const top = h(".bar.overview", {}, h(".bar.chips", {}, chips.map(([, chip]) => chip)), progress, csv);
  refresh();
  return { element: h("section.review", {}, top, stage, choices), refresh, keys };
}

function question({ kind, first, second }) {
  if (kind === "disputed") return "Reviewers disagree. Do these show the same thing?";
  if (kind === "suspect") return `The first is labelled ${quoted(first.label)}. Is it the same as this ${quoted(second.label)}?`;
  if (first.label !== null && second.label !== null) return `Are ${quoted(first.label)} and ${quoted(second.label)} the same?`;
  return "Do these show the same thing?";
}

function progressOf({ decided, left, identities }) {
  const facts = `${decided} decided, ${sum(left)} to go · ${counted(identities, "identity", "identities")} so far`;
  const bar = h("progress", { value: decided, max: decided + sum(left) || 1, "aria-label": "Progress" });
  return [h("span.quiet", {}, facts), bar];
}

async function download() {
  const link = h("a", { href: URL.createObjectURL(await getBlob("v1/images.csv")), download: "labels.csv" });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
