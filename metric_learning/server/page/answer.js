// The answer for one thing in words, the candidates by label, and what the user can say to it.
// A `thing` is { files, box, picture, result, filed, samples }. The last three are the server's: its
// answer, the gallery's images of this very thing, and the sample queries that say what it is.
import { settings, upload } from "./api.js";
import { askAndMove, keepSample, movePhotos } from "./changes.js";
import { askLabel, modal } from "./dialogs.js";
import { attributesOf, button, counted, fileName, fill, h, quoted, under } from "./dom.js";
import { options } from "./filters.js";
import { labelLink } from "./links.js";
import { frame, picture } from "./pictures.js";
import { empty } from "./states.js";
import { addPhotos } from "./uploads.js";
import { attributeList, enlarge, zoomable, zoomableRecord } from "./zoom.js";

const PHOTOS_A_LABEL = 6;
const NEARLY_AS_CLOSE = 0.05; // in cosine similarity
const FLAWS = { dark: "too dark", blank: "blank", tiny: "too small", blurred: "too blurred" };
const ABSENT = "Not in the gallery";

export const keyOf = (box) => (Array.isArray(box) ? box.slice(0, 4).join() : (box ?? ""));

/** `stored` is what the server holds of each of its files. It counts only if they all agree. */
export function withStored(thing, stored) {
  function agreed(kind) {
    const found = stored.map((each) => each[kind].find(({ box }) => keyOf(box) === keyOf(thing.box)));
    return found.every((each) => each && each.label === found[0].label) ? found : [];
  }
  return { ...thing, filed: agreed("images"), samples: agreed("samples") };
}

export const labelOf = ({ filed, samples, result }) => (filed[0] ?? samples[0] ?? result)?.label;
export const nameOf = (thing) => verdict(thing).name;
export const toneOf = (thing) => verdict(thing).tone;

function verdict(thing) {
  const [label, { verdict, confidence, flaw }] = [labelOf(thing), thing.result ?? {}];
  const said = (tone, name, detail) => ({ tone, name, detail });
  if (thing.filed.length) return said("filed", label || "No label", `It is filed ${under(label)}.`);
  if (thing.samples.length)
    return said(
      label ? "found" : "absent",
      label || ABSENT,
      "Confirmed by hand. Later answers learn from it.",
    );
  if (!verdict) return said("absent", "…");
  if (flaw && verdict === "unsure")
    return said("unsure", "Not sure", `The photo is ${FLAWS[flaw]}. Try another.`);
  if (verdict === "no_match")
    return said("absent", ABSENT, "These are the nearest, but none is close enough.");
  const [percent, [best]] = [Math.min(Math.round(100 * confidence), 99), thing.result.candidates];
  const guess = best ? `The best guess is ${quoted(best)}, at ${percent}%. ` : "";
  if (verdict === "unsure")
    return said("unsure", "Not sure", `${guess}Choose a photo below to compare it with yours.`);
  if (!label)
    return said("unsure", "Like a photo that has no label", "Choose a photo below to compare it with yours.");
  return percent < 50
    ? said("unsure", label, `Only ${percent}% sure.`)
    : said("found", label, `${percent}% sure.`);
}

/** A thing has no result when the gallery is empty. */
export function answerView(thing) {
  if (!thing.result) {
    const add = !settings.read_only && button("Add this photo…", () => fileElsewhere(thing), ".primary");
    return h(".card", {}, empty("The gallery is empty", "There is nothing to compare with yet.", add));
  }
  const { tone, name, detail } = verdict(thing);
  const title = !thing.filed.length ? name : `This very ${thing.box ? "thing" : "photo"} is in the gallery`;
  const words = h(".grow", {}, h("h1", {}, title), h("p", {}, detail));
  const { matches } = thing.result;
  return [
    h(
      `.verdict.${tone}`,
      {},
      words,
      runnerUp(thing),
      !settings.read_only && h(".bar.replies", {}, replies(thing)),
    ),
    options.onePerLabel || !matches.length
      ? matchGrid(matches, (match) => compare(match, thing))
      : candidates(thing.result).map(([label, own]) => candidateRow(label, own, thing)),
  ];
}

/** The second label stands beside the answer if it would be a match by itself, or is nearly as close. */
function runnerUp(thing) {
  const { runner_up: match, first, matched, threshold } = thing.result;
  if (!(matched && match) || thing.filed.length || thing.samples.length) return null;
  if (match.score < Math.min(threshold, first.score - NEARLY_AS_CLOSE)) return null;
  const words = h("span.grow", {}, h("span.quiet.line", {}, "It also looks like"), match.label ?? "No label");
  return button([picture(match.id), words], () => compare(match, thing), ".suggestion.runner-up");
}

function replies(thing) {
  if (thing.filed.length)
    return button("Correct its label…", () => askAndMove(thing.filed, "It belongs under…", likely(thing)));
  const agreed = thing.result.verdict === "no_match" ? "" : thing.result.label;
  const isOpen = !thing.samples.length && agreed !== null;
  return [
    isOpen && button(agreed ? "Yes, that is it" : "Yes, it is not there", () => keepSample(thing, agreed)),
    button(isOpen || thing.samples.length ? "No, it is…" : "It is…", () => askWhatItIs(thing)),
    button("Add to the gallery…", () => fileElsewhere(thing)),
  ];
}

/** The labels to offer: the one that a person gave it, and then the nearest. */
function likely({ result, samples }) {
  const labels = new Set([samples[0]?.label, ...(result?.candidates ?? [])].filter(Boolean));
  return [...labels].map((label) => ({
    label,
    example: result?.matches.find((match) => match.label === label)?.id,
  }));
}

const askWhatItIs = (thing) =>
  askLabel("What is it?", (target) => keepSample(thing, target.label), {
    action: "Save",
    likely: likely(thing),
    note: "Your answer makes later ones better. It does not add the photo to the gallery.",
    none: "It is not in the gallery",
    ifNew: "is not in the gallery",
  });

const fileUnder = (target, thing) =>
  thing.filed.length ? movePhotos(thing.filed, target) : addPhotos(thing.files, target, thing.box);
const fileElsewhere = (thing) =>
  askLabel("Add it under…", (target) => fileUnder(target, thing), { action: "Add", likely: likely(thing) });
const canFile = (label, thing) => !settings.read_only && label !== null && label !== thing.filed[0]?.label;
const verbFor = (thing) => (thing.filed.length ? "Move" : "Add");

/** [label, its matches], best first. Unlabelled photos get a row if they are among the nearest. */
function candidates({ candidates: labels, matches }) {
  const place = matches.slice(0, 3).findIndex((match) => match.label === null);
  const rows = place < 0 ? labels : place === 0 ? [null, ...labels] : [...labels, null];
  return rows.map((label) => [
    label,
    matches.filter((match) => match.label === label).slice(0, PHOTOS_A_LABEL),
  ]);
}

const linkToLabel = (label) => h("a", { href: labelLink(label ?? "") }, label ?? "Without a label");

function candidateRow(label, matches, thing) {
  const tiles = matches.map((match) => {
    const isItself = thing.filed.some((record) => record.id === match.id);
    const badge = isItself
      ? "This photo"
      : match.matched_points > 0 && counted(match.matched_points, "point");
    const attributes = { "aria-label": `Compare with ${fileName(match)}`, "data-key": match.id };
    return button(
      [picture(match.id), badge && h("span.badge", {}, badge)],
      () => compare(match, thing),
      ".tile",
      attributes,
    );
  });
  const notes = matches.length > 0 && h("span.quiet.lines", {}, attributesOf(matches[0]));
  const file =
    canFile(label, thing) &&
    button(`${verbFor(thing)} here`, () => fileUnder({ label, exists: true }, thing), "", {
      "aria-label": `${verbFor(thing)} here, under ${label}`,
    });
  const heading = h(".grow", {}, h("h2.lines", {}, linkToLabel(label)), notes);
  return h(".candidate.card", {}, h(".bar.unbroken", {}, heading, file), h(".strip", {}, tiles));
}

export function matchGrid(matches, onOpen = enlarge) {
  if (!matches.length)
    return h(
      ".card",
      {},
      empty(options.filters.length ? "No photo passes the filters" : "There is no other photo"),
    );
  function card(match) {
    const attributes = { "aria-label": `Enlarge ${fileName(match)}`, "data-key": match.id };
    const caption = h(
      ".caption",
      {},
      h("strong.lines", {}, linkToLabel(match.label)),
      h("span.quiet.lines", {}, attributesOf(match)),
    );
    return h(
      ".card.match",
      {},
      button(picture(match.id), () => onOpen(match), ".tile", attributes),
      caption,
    );
  }
  return h(".grid", {}, matches.map(card));
}

async function compare(match, thing) {
  const figures = [
    zoomable(frame(thing.picture, "Your photo"), "Your photo", thing.files[0].name),
    zoomableRecord(match),
  ];
  const [pair, legend] = [h(".pair", {}, figures), h("label.bar.quiet")];
  if (match.matched_points > 0)
    drawPoints(
      figures,
      legend,
      upload("v1/matched_points", [thing.files[0]], { id: match.id, box: thing.box?.join() }),
    );
  const canSay = !settings.read_only && match.label !== null && !thing.filed.length;
  const choices = (close) => [
    canSay && button("Yes, that is it", () => close(() => keepSample(thing, match.label)), ".primary"),
    canFile(match.label, thing) &&
      button(`${verbFor(thing)} under ${quoted(match.label)}`, () =>
        close(() => fileUnder({ label: match.label, exists: true }, thing)),
      ),
  ];
  const content = (close) => [pair, h(".bar.centred", {}, legend, choices(close)), attributeList(match)];
  await (
    await modal("Are they the same?", content, ".wide")
  )?.();
}

/** The two ends of a match have one colour. The dots lie in the frames, so a zoom moves them. */
async function drawPoints(figures, legend, asked) {
  try {
    const [points, ...images] = await Promise.all([asked, ...figures.map((figure) => figure.shown)]);
    if (!images.every(Boolean)) return;
    const layers = [points.query, points.match].map((ends, side) => {
      const { naturalWidth: width, naturalHeight: height } = images[side];
      const dot = ([x, y], number) =>
        h("circle", {
          cx: x * width,
          cy: y * height,
          r: Math.max(width, height) / 110,
          fill: `hsl(${(number * 137) % 360} 95% 55%)`,
        });
      return images[side].parentNode.appendChild(
        h("svg.points", { viewBox: `0 0 ${width} ${height}`, "aria-hidden": "true" }, ends.map(dot)),
      );
    });
    const onchange = (event) =>
      layers.forEach((layer) => layer.toggleAttribute("hidden", !event.target.checked));
    fill(
      legend,
      h("input", { type: "checkbox", checked: true, onchange }),
      `Show the ${counted(points.query.length, "matched point")}`,
    );
  } catch (error) {
    fill(legend, `The matched points cannot be shown. ${error.message}`);
  }
}
