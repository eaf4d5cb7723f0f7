// One photo on one side, and the answer on the other.
// A `thing` is { box, result, said }: a part of the photo, the server's answer, and the user's.
import { answerView, nameOf, toneOf, veryPhoto } from "./answer.js";
import { get, preview, settings, upload } from "./api.js";
import { BY_KEYS, boxable, cut } from "./box.js";
import { button, counted, fill, h, sleep } from "./dom.js";
import { frame, imageOf } from "./pictures.js";
import { empty, load, waiting } from "./states.js";
import { addGroups } from "./uploads.js";

const NEIGHBOURS = 48; // enough to show several photos of each candidate
const KEY_PAUSE_MS = 250;

let changes = 0; // an answer holds until the gallery changes
addEventListener("changed", () => (changes += 1));

export function queryView(file, choosers, examples) {
  const [stage, tools, answer] = [
    h(".stage", {}, waiting("Opening the photo…")),
    h(".bar"),
    h(".answer", { "aria-live": "polite" }),
  ];
  const whole = { box: null };
  let photo, boxes, gallery, shownAt;
  let found = null; // the finder's things, as the user has corrected them
  let isFinding; // whether to show those, or one thing alone
  let open = whole; // null while all the found things are listed

  async function prepare() {
    const [facts, upright] = await Promise.all([get("v1/index"), photo ?? preview(file)]);
    gallery = facts;
    if (photo) return;
    const image = await imageOf(upright.blob, file.name);
    if (photo) return;
    photo = { file, image, size: upright.size };
    boxes = boxable(photo, onBox);
    fill(stage, boxes.element);
    if ((isFinding = Boolean(gallery.finder))) open = null;
  }

  async function search(things) {
    const [askedAt, fields] = [
      changes,
      things ? { boxes: things.map((thing) => thing.box) } : { find: true },
    ];
    const results = await upload("v1/search", [file], { top_k: NEIGHBOURS, ...fields });
    results.forEach((result, position) => things && Object.assign(things[position], { result, askedAt }));
    return results.map((result) => ({ box: result.box, result, askedAt }));
  }

  function show(pause = 0) {
    shownAt = changes;
    drawBoxes();
    async function ask(isNewest) {
      await sleep(pause);
      if (!isNewest()) return;
      if (gallery?.askedAt !== changes) {
        const askedAt = changes;
        await prepare().finally(() => photo || fill(stage, empty(file.name)));
        gallery.askedAt = askedAt;
      }
      if (!gallery.images) return;
      if (isFinding && !found) {
        const things = await search();
        found ??= things;
      }
      const stale = (open ? [open] : found).filter((thing) => thing.askedAt !== changes);
      if (stale.length) await search(stale);
    }
    return load(answer, "Looking through the gallery…", ask, () => (drawBoxes(), render()));
  }

  function choose(thing, finding = isFinding) {
    [open, isFinding] = [thing, finding];
    return show();
  }

  /** A new box takes the place of the open one. */
  function onBox(box) {
    if (!box) return choose(isFinding ? null : whole);
    const replaced = open;
    open = { box };
    if (isFinding && found) found = [...found.filter((thing) => thing !== replaced), open];
    else isFinding = false;
    show(KEY_PAUSE_MS);
  }

  function drawBoxes() {
    if (!boxes) return;
    const named = (isFinding && found ? found : []).filter((thing) => thing.result);
    boxes.show(
      open?.box ?? null,
      named.map((thing) => ({
        box: thing.box,
        name: nameOf(thing),
        tone: toneOf(thing),
        onOpen: () => choose(thing),
      })),
    );
    wholeButton.hidden = open === whole;
    findButton.hidden = !gallery.finder || isFinding;
    if (!tools.contains(boxes.drawButton)) tools.prepend(boxes.drawButton);
  }

  function render() {
    if (!gallery.images) return answerView(photo, { box: open?.box });
    if (!open) return overview(photo, found, choose);
    const remove = () => ((found = found.filter((thing) => thing !== open)), choose(null));
    const ways =
      isFinding &&
      h(
        ".bar",
        {},
        button("‹ All things", () => choose(null)),
        h("span.grow"),
        button("Remove this box", remove, ".danger"),
      );
    return [ways, answerView(photo, open)];
  }

  const wholeButton = button("Use the whole photo", () => choose(whole, false), "", { hidden: true });
  const findButton = button("Find the things", () => choose(null, true), "", { hidden: true });
  const help = h(
    "p.quiet.by-mouse",
    {},
    "Drag a box to ask about one thing. ",
    h("span.by-keys", {}, BY_KEYS),
  );
  const element = h(
    ".columns",
    {},
    h(".query.card", {}, stage, help, fill(tools, wholeButton, findButton, choosers), examples),
    answer,
  );
  return { element, refresh: () => shownAt === changes || show() };
}

/** The things that were found, by name. */
function overview(photo, things, onOpen) {
  if (!things.length) {
    const advice = "Draw a box around a thing to ask about it, or use the whole photo.";
    return h(
      ".verdict.absent",
      {},
      h(".grow", {}, h("h1", {}, "Nothing was found in this photo"), h("p", {}, advice)),
    );
  }
  const labelOf = (thing) => (veryPhoto(thing) ? null : (thing.said ?? thing.result.label));
  const fileable = things.filter(labelOf);
  const fileAll = () =>
    addGroups(
      fileable.map((thing) => ({
        files: [photo.file],
        box: thing.box,
        label: labelOf(thing),
        exists: !(thing.said && thing.isNewLabel),
      })),
    );
  const action =
    !settings.read_only &&
    fileable.length > 0 &&
    button(`Add ${counted(fileable.length, "named thing")} to the gallery`, fileAll);
  const heading = h(
    ".grow",
    {},
    h("h1", {}, `${counted(things.length, "thing")} found`),
    h("p", {}, "Choose one to check it, correct it or add it to the gallery."),
  );
  const groups = [...new Set(things.map(nameOf))].map((name) => [
    name,
    things.filter((thing) => nameOf(thing) === name),
  ]);
  const rows = groups
    .sort((one, other) => other[1].length - one[1].length)
    .map(([name, alike]) => {
      const tile = (thing, position) =>
        button(
          frame(() => cut(photo, thing.box)),
          () => onOpen(thing),
          ".tile",
          { "aria-label": `Open ${name}, ${position + 1}` },
        );
      return h(
        ".counted.card",
        {},
        h("h2", {}, `${alike.length} × ${name}`),
        h(".strip", {}, alike.map(tile)),
      );
    });
  return [h(".verdict.absent", {}, heading, action), rows];
}
