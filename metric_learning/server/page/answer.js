// The answer for one thing in words, the candidates by label, and what the user can say to it.
import { settings, upload } from "./api.js";
import { cut } from "./box.js";
import { askAndMove, keepSample, movePhotos } from "./changes.js";
import { askLabel, modal } from "./dialogs.js";
import { attributesOf, button, counted, fileName, fill, h, quoted, under } from "./dom.js";
import { labelLink } from "./links.js";
import { frame, picture } from "./pictures.js";
import { empty } from "./states.js";
import { addPhotos } from "./uploads.js";
import { zoomable, zoomableRecord } from "./zoom.js";

const PHOTOS_A_LABEL = 6;
const SAME_PHOTO = 0.99999;
const TONES = { match: "found", unsure: "unsure", no_match: "absent" };

/** The gallery's own copy of the thing, if it has one. */
export const veryPhoto = (thing) => thing.result?.matches.find((match) => match.score >= SAME_PHOTO);
export const toneOf = (thing) =>
  veryPhoto(thing) || thing.said ? "found" : thing.said === "" ? "absent" : TONES[thing.result.verdict];

export function nameOf(thing) {
  const { verdict, label } = thing.result;
  if (veryPhoto(thing)) return veryPhoto(thing).label ?? "No label";
  if (thing.said !== undefined) return thing.said || "Not in the gallery";
  return { match: label ?? "No label", unsure: "Not sure", no_match: "Not in the gallery" }[verdict];
}

// An undo of what the user said takes it off the screen too.
const saidIn = new Map();
addEventListener("undone", ({ detail: change }) => delete saidIn.get(change)?.said);

/** A thing has no result when the gallery is empty. */
export function answerView(photo, thing) {
  if (!thing.result) {
    const add =
      !settings.read_only && button("Add this photo…", () => fileElsewhere(photo, thing), ".primary");
    return h(".card", {}, empty("The gallery is empty", "There is nothing to compare with yet.", add));
  }
  const [tone, title, detail] = verdict(thing);
  const words = h(".grow", {}, h("h1", {}, title), h("p", {}, detail));
  return [
    h(`.verdict.${tone}`, {}, words, !settings.read_only && h(".bar.replies", {}, replies(photo, thing))),
    candidates(thing.result).map(([label, matches]) => candidateRow(label, matches, photo, thing)),
  ];
}

function verdict(thing) {
  const { verdict, label, confidence } = thing.result;
  if (veryPhoto(thing))
    return ["absent", "This very photo is in the gallery", `It is filed ${under(veryPhoto(thing).label)}.`];
  if (thing.said !== undefined)
    return [
      toneOf(thing),
      nameOf(thing),
      "You said so. The photo was kept as a sample, and is not in the gallery.",
    ];
  if (verdict === "no_match")
    return ["absent", "Not in the gallery", "These are the nearest, but none is close enough."];
  if (verdict === "unsure")
    return ["unsure", "Not sure", "It may be one of these. Choose a photo to compare it with yours."];
  if (label === null)
    return ["unsure", "Like a photo that has no label", "Choose a photo below to compare it with yours."];
  const percent = Math.min(Math.round(100 * confidence), 99);
  return percent < 50 ? ["unsure", label, `Only ${percent}% sure.`] : ["found", label, `${percent}% sure.`];
}

function replies(photo, thing) {
  const { verdict, label } = thing.result;
  if (veryPhoto(thing))
    return button("Correct its label…", () => askAndMove([veryPhoto(thing)], "This photo belongs under…"));
  const agreed = verdict === "no_match" ? "" : label;
  const isOpen = thing.said === undefined && agreed !== null;
  return [
    isOpen && button(agreed ? "Yes, that is it" : "Yes, it is not there", () => say(photo, thing, agreed)),
    button(isOpen || thing.said !== undefined ? "No, it is…" : "It is…", () => askAndSay(photo, thing)),
    button("Add to the gallery…", () => fileElsewhere(photo, thing)),
  ];
}

async function say(photo, thing, label, isNewLabel = false) {
  await keepSample(photo.file, thing.box, label, (change) => {
    Object.assign(thing, { said: label, isNewLabel });
    saidIn.set(change, thing);
  });
}

async function askAndSay(photo, thing) {
  const note = "Your answer makes later ones better. It does not add the photo to the gallery.";
  const target = await askLabel("What is it?", {
    action: "Save",
    likely: candidates(thing.result)
      .filter(([label, matches]) => label && matches.length)
      .map(([label, [best]]) => ({ label, example: best.id })),
    note,
    none: "It is not in the gallery",
    ifNew: "is not in the gallery",
  });
  if (target) await say(photo, thing, target.label, !target.exists);
}

function fileUnder(target, photo, thing) {
  return veryPhoto(thing)
    ? movePhotos([veryPhoto(thing)], target)
    : addPhotos([photo.file], target, thing.box);
}

async function fileElsewhere(photo, thing) {
  const target = await askLabel("Add this photo under…", { action: "Add" });
  if (target) await fileUnder(target, photo, thing);
}

const canFile = (label, thing) => !settings.read_only && label !== null && label !== veryPhoto(thing)?.label;
const verbFor = (thing) => (veryPhoto(thing) ? "Move" : "Add");

/** [label, its matches], best first. Unlabelled photos get a row if they are among the nearest. */
function candidates({ candidates: labels, matches }) {
  const place = matches.slice(0, 3).findIndex((match) => match.label === null);
  const rows = place < 0 ? labels : place === 0 ? [null, ...labels] : [...labels, null];
  return rows.map((label) => [
    label,
    matches.filter((match) => match.label === label).slice(0, PHOTOS_A_LABEL),
  ]);
}

function candidateRow(label, matches, photo, thing) {
  const tiles = matches.map((match) => {
    const badge =
      match === veryPhoto(thing)
        ? "This photo"
        : match.matched_points > 0 && counted(match.matched_points, "point");
    const attributes = { "aria-label": `Compare with ${fileName(match)}`, "data-key": match.id };
    return button(
      [picture(match.id), badge && h("span.badge", {}, badge)],
      () => compare(match, photo, thing),
      ".tile",
      attributes,
    );
  });
  const name = h("h2.lines", {}, h("a", { href: labelLink(label ?? "") }, label ?? "Without a label"));
  const notes = matches.length > 0 && h("span.quiet.line", {}, attributesOf(matches[0]));
  const file =
    canFile(label, thing) &&
    button(`${verbFor(thing)} here`, () => fileUnder({ label, exists: true }, photo, thing), "", {
      "aria-label": `${verbFor(thing)} here, under ${label}`,
    });
  return h(
    ".candidate.card",
    {},
    h(".bar.unbroken", {}, h(".grow", {}, name, notes), file),
    h(".strip", {}, tiles),
  );
}

async function compare(match, photo, thing) {
  const figures = [
    zoomable(
      frame(() => cut(photo, thing.box), "Your photo"),
      "Your photo",
      photo.file.name,
    ),
    zoomableRecord(match),
  ];
  const [pair, legend] = [h(".pair", {}, figures), h("label.bar.quiet")];
  if (match.matched_points > 0)
    drawPoints(figures, legend, upload("v1/matched_points", [photo.file], { id: match.id, box: thing.box }));
  const canSay = !settings.read_only && match.label !== null && !veryPhoto(thing);
  const choices = (close) => [
    canSay && button("Yes, that is it", () => close(() => say(photo, thing, match.label)), ".primary"),
    canFile(match.label, thing) &&
      button(`${verbFor(thing)} under ${quoted(match.label)}`, () =>
        close(() => fileUnder({ label: match.label, exists: true }, photo, thing)),
      ),
  ];
  const chosen = await modal(
    "Are they the same?",
    (close) => [pair, h(".bar.centred", {}, legend, choices(close))],
    ".wide",
  );
  await chosen?.();
}

/** The two ends of a match have one colour. The dots lie in the frames, and so follow a zoom. */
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
