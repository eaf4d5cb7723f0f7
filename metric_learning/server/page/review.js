// The Review section: one pair at a time, judged the same or different.
import { get, getBlob, settings } from "./api.js";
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
  const [kinds, progress, stage] = [h(".bar.chips.grow"), h(".progress"), h(".stage-area")];
  const skipped = new Set();
  let kind = "";
  let pair = null; // null while the next is on its way, so that no key is taken for it unseen

  function refresh() {
    pair = null;
    const query = { limit: skipped.size + 2, ...(kind && { kind }) };
    load(stage, "Finding pairs to compare…", () => get("v1/review", query), show);
  }

  function show(queue) {
    const [next, following] = queue.pairs.filter((each) => !skipped.has(keyOf(each)));
    for (const [name, chip] of chips) {
      fill(chip, KINDS[name], h("span.count", {}, name ? queue.left[name] : sum(queue.left)));
      chip.setAttribute("aria-pressed", name === kind);
    }
    fill(progress, progressOf(queue));
    pair = next;
    if (!pair) return finished(queue.unlabelled, skipped.size, () => (skipped.clear(), refresh()));
    if (following) for (const { id } of [following.first, following.second]) fetchPicture(id, LARGE);
    const choice = (text, key, classes) => button([text, h("kbd", {}, key.toUpperCase())], keys[key], classes);
    const decisions = settings.read_only
      ? h("span.quiet", {}, "This gallery is read-only, so decisions cannot be saved.")
      : [choice("Same", "s", ".primary"), choice("Different", "d")];
    return [
      h("h1.question", {}, question(pair)),
      h(".pair", {}, zoomableRecord(pair.first), zoomableRecord(pair.second)),
      h(".bar.centred.choices", {}, decisions, choice("Skip", "k")),
    ];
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
  const chips = Object.keys(KINDS).map((name) => [name, button(KINDS[name], () => ((kind = name), refresh()), ".chip")]);
  fill(kinds, chips.map(([, chip]) => chip));
  refresh();
  const top = h(".bar.top", {}, kinds, button("Download CSV", () => download().catch(showError)));
  return { element: h("section.review", {}, top, progress, stage), refresh, keys };
}

function question({ kind, first, second }) {
  if (kind === "suspect") return `This is filed under ${quoted(first.label)}. Is it really ${quoted(second.label)}?`;
  if (first.label !== null && second.label !== null) return `Are ${quoted(first.label)} and ${quoted(second.label)} the same?`;
  return "Do these show the same thing?";
}

function progressOf({ decided, left, identities, unlabelled }) {
  const facts = [
    `${decided} decided, ${sum(left)} to go`,
    `${counted(identities, "identity", "identities")} so far`,
    `${counted(unlabelled, "photo")} without a label`,
  ];
  const bar = h("progress", { value: decided, max: decided + sum(left) || 1, "aria-label": "Progress" });
  return [bar, h("span.quiet", {}, facts.join(" · "))];
}

function finished(unlabelled, skipped, askAgain) {
  const rest = h("a", { href: labelLink("") }, `${counted(unlabelled, "photo")} without a label`);
  return empty(
    "Nothing to review here",
    unlabelled > 0 && ["You can name the ", rest, " in the gallery."],
    skipped > 0 && button(`Go back to ${counted(skipped, "skipped pair")}`, askAgain),
  );
}

async function download() {
  const link = h("a", { href: URL.createObjectURL(await getBlob("v1/images.csv")), download: "labels.csv" });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
