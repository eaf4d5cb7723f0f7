// A search's answer in words, the candidates by label, and filing the photo under one.
import { settings } from "./api.js";
import { cut } from "./box.js";
import { addPhotos } from "./changes.js";
import { askLabel, modal } from "./dialogs.js";
import { attributesOf, button, fileName, h, quoted } from "./dom.js";
import { labelLink } from "./links.js";
import { frame, picture } from "./pictures.js";
import { empty } from "./states.js";
import { zoomable, zoomableRecord } from "./zoom.js";

const PHOTOS_A_LABEL = 6;
const ANOTHER = "Add under another label…";

/** `query` is { file, image, box }; `result` is null when the gallery is empty. */
export function answerView(result, query) {
  const elsewhere = (text) => !settings.read_only && button(text, () => fileElsewhere(query));
  if (!result) {
    return h(".card", {}, empty("The gallery is empty", "There is nothing to compare with yet.", elsewhere("Add this photo…")));
  }
  const [tone, title, detail] = verdict(result);
  return [
    h(`.verdict.${tone}`, {}, h(".grow", {}, h("h1", {}, title), h("p", {}, detail)), elsewhere(tone === "absent" ? "Add under a new label…" : ANOTHER)),
    candidates(result).map(([label, matches]) => candidateRow(label, matches, query)),
  ];
}

function verdict({ label, matched, confidence }) {
  const compare = "Choose a photo below to compare it with yours.";
  const percent = Math.min(Math.round(100 * confidence), 99);
  if (label !== null) return percent < 50 ? ["unsure", label, `Only ${percent}% sure. ${compare}`] : ["found", label, `${percent}% sure. ${compare}`];
  if (matched) return ["unsure", "Like a photo that has no label", compare];
  if (confidence >= settings.unsure) return ["unsure", "Not sure: one of these", compare];
  return ["absent", "Not in the gallery", "These are the nearest, but none is close enough."];
}

/** [label, its matches], best first. Unlabelled photos get a row if they are among the nearest. */
function candidates({ candidates: labels, matches }) {
  const place = matches.slice(0, 3).findIndex((match) => match.label === null);
  const rows = place < 0 ? labels : place === 0 ? [null, ...labels] : [...labels, null];
  return rows.map((label) => [label, matches.filter((match) => match.label === label).slice(0, PHOTOS_A_LABEL)]);
}

function candidateRow(label, matches, query) {
  const tiles = matches.map((match) =>
    button(picture(match.id), () => compare(match, query), ".tile", { "aria-label": `Compare with ${fileName(match)}` }),
  );
  const name = h("h2.lines", {}, h("a", { href: labelLink(label ?? "") }, label ?? "Without a label"));
  const notes = matches.length > 0 && h("span.quiet.line", {}, attributesOf(matches[0]));
  const file = label !== null && !settings.read_only &&
    button("Add here", () => fileUnder(label, query), "", { "aria-label": `Add under ${label}` });
  return h(".candidate.card", {}, h(".bar.unbroken", {}, h(".grow", {}, name, notes), file), h(".strip", {}, tiles));
}

function compare(match, query) {
  const own = frame(() => (query.box ? cut(query.image, query.box) : query.file), "Your photo");
  const build = (close) => [
    h(".pair", {}, zoomable(own, "Your photo", query.file.name), zoomableRecord(match)),
    !settings.read_only &&
      h(
        ".bar.centred",
        {},
        match.label !== null &&
          button(`Add under ${quoted(match.label)}`, () => (close(), fileUnder(match.label, query)), ".primary"),
        button(ANOTHER, () => (close(), fileElsewhere(query))),
      ),
  ];
  modal("Are they the same?", build, ".wide");
}

const fileUnder = (label, { file, box }) => addPhotos([file], label, box);

async function fileElsewhere(query) {
  const note = "Choose a label, or type a new one.";
  const chosen = await askLabel("Add this photo under…", { action: "Add", note });
  if (chosen) await fileUnder(chosen.label, query);
}
