// One photo with its boxes on one side, and the answer on the other.
// Names and filed boxes come from the server. The page holds only boxes that nothing was said about.
import { answerView, keyOf, labelOf, nameOf, toneOf, withStored } from "./answer.js";
import { get, preview, settings, upload } from "./api.js";
import { BY_KEYS, boxable, cut, overlap } from "./box.js";
import { removeThing, replaceBox } from "./changes.js";
import { button, counted, fill, h, sleep } from "./dom.js";
import { search } from "./filters.js";
import { frame, imageOf } from "./pictures.js";
import { empty, load, waiting } from "./states.js";
import { addGroups } from "./uploads.js";

const KEY_PAUSE_MS = 250; // a box that the keys move is asked about once it rests
const SAME_THING = 0.5; // intersection over union, as detection is usually scored
const ALL = "all";

let changes = 0; // an answer holds until the gallery or a filter changes
addEventListener("changed", () => (changes += 1));

export function queryView(file, choosers, examples) {
  const [stage, tools] = [h(".stage", {}, waiting("Opening the photo…")), h(".contents")];
  const answer = h(".answer", { "aria-live": "polite" });
  const results = new Map(); // by the key of a box
  let photo, boxes, gallery, stored, shownAt, fetchedAt, resting;
  let [found, drawn] = [null, []];
  let open; // a box, null for the whole photo, or ALL

  const thingAt = (box) =>
    withStored({ files: [file], box, result: results.get(keyOf(box)), picture: () => cut(photo, box) }, [
      stored,
    ]);

  /** A found box gives way to one that a person has put on the same thing. */
  function things() {
    const kept = [...stored.images, ...stored.samples].flatMap(({ box }) => (box ? [box.slice(0, 4)] : []));
    const own = [...new Map([...kept, ...drawn].map((box) => [keyOf(box), box])).values()];
    const rest = (found ?? []).filter((box) => own.every((other) => overlap(box, other) < SAME_THING));
    return [...own, ...rest].sort((one, other) => one[1] - other[1] || one[0] - other[0]).map(thingAt);
  }

  async function openPhoto() {
    const { blob, size } = await preview(file);
    const image = await imageOf(blob, file.name);
    if (photo) return;
    photo = { image, size };
    boxes = boxable(photo, { onAdd, onReplace, onLeave: () => choose(ALL) });
    fill(stage, boxes.element);
    fill(tools, boxes.buttons);
  }

  async function fetch(isNewest) {
    if (!photo) await openPhoto().finally(() => photo || fill(stage, empty(file.name)));
    if (fetchedAt !== changes) {
      const at = changes;
      const replies = await Promise.all([get("v1/index"), upload("v1/stored", [file])]);
      if (!isNewest()) return;
      [[gallery, [stored]], fetchedAt] = [replies, at];
      results.clear();
    }
    async function ask(fields) {
      const replies = gallery.images ? await search([file], fields) : [];
      if (isNewest()) for (const result of replies) results.set(keyOf(result.box), result);
      return replies.map((result) => result.box);
    }
    if (open === undefined) open = thingAt(null).filed.length ? null : ALL;
    if (open === ALL && gallery.finder && gallery.images) found ??= await ask({ find: true });
    if (Array.isArray(open)) open = nearest(open) ?? ALL; // an undo may have moved or taken it
    if (open === ALL && !found && !things().length) open = null;
    if (open === null && !results.has("")) await ask({});
    const isShown = (thing) =>
      keyOf(thing.box) === keyOf(open) || !(thing.filed.length || thing.samples.length);
    const missing = things().filter((thing) => !thing.result && isShown(thing));
    if (missing.length) await ask({ box: missing.map((thing) => keyOf(thing.box)) });
  }

  const nearest = (box) =>
    things()
      .map((thing) => thing.box)
      .filter((other) => overlap(box, other) >= SAME_THING)
      .sort((one, other) => overlap(box, other) - overlap(box, one))[0];

  function show(pause = 0) {
    shownAt = changes;
    if (stored) drawBoxes();
    const rested = async (isNewest) => (await sleep(pause), isNewest() && fetch(isNewest));
    return load(answer, "Looking through the gallery…", rested, () => (drawBoxes(), render()));
  }

  function choose(chosen, pause) {
    open = chosen;
    return show(pause);
  }

  function onAdd(box) {
    drawn.push(box);
    choose(box, KEY_PAUSE_MS);
  }

  function forget(box) {
    drawn = drawn.filter((other) => keyOf(other) !== keyOf(box));
    found &&= found.filter((other) => overlap(box, other) < SAME_THING);
  }

  async function onReplace(box) {
    const thing = thingAt(open);
    if (settings.read_only || !(thing.filed.length || thing.samples.length))
      return (forget(open), onAdd(box));
    resting = box;
    await sleep(2 * KEY_PAUSE_MS);
    if (resting !== box) return;
    const isDone = await replaceBox(thing, box, () => {
      forget(thing.box);
      if (keyOf(open) === keyOf(thing.box)) open = box;
    });
    if (!isDone) drawBoxes();
  }

  async function remove(thing) {
    const isStored = thing.filed.length > 0 || thing.samples.length > 0;
    const leave = () => (forget(thing.box), (open = ALL));
    return isStored ? removeThing(thing, leave) : (leave(), show());
  }

  function drawBoxes() {
    const marker = (thing, position) => ({
      box: thing.box,
      number: position + 1,
      name: `${thing.filed.length ? "✓ " : ""}${nameOf(thing)}`,
      tone: toneOf(thing),
      onOpen: () => choose(thing.box),
    });
    boxes.show(open === ALL ? null : open, things().map(marker));
  }

  function render() {
    if (open === ALL) return overview(things(), choose);
    const thing = thingAt(open);
    const canRemove = open && !(settings.read_only && (thing.filed.length || thing.samples.length));
    const ways = [
      (gallery.finder || things().length > 0) && button("‹ All things", () => choose(ALL)),
      open && button("Use the whole photo", () => choose(null)),
      canRemove && button("Remove this box", () => remove(thing), ".danger"),
    ];
    return [ways.some(Boolean) && h(".bar.ways", {}, ways), answerView(thing)];
  }

  const help = h(
    "p.quiet.by-mouse",
    {},
    "Drag to add a box around a thing. ",
    h("span.by-keys", {}, BY_KEYS),
  );
  const element = h(
    ".columns",
    {},
    h(".query.card", {}, stage, help, h(".bar", {}, tools, choosers), examples),
    answer,
  );
  return { element, refresh: () => shownAt === changes || show() };
}

/** The photo's things, by name. */
function overview(things, choose) {
  const whole = button("Use the whole photo", () => choose(null), things.length ? "" : ".primary");
  const verdict = (title, text, ...actions) =>
    h(
      ".verdict.absent",
      {},
      h(".grow", {}, h("h1", {}, title), h("p", {}, text)),
      h(".bar.replies", {}, actions),
    );
  if (!things.length)
    return verdict(
      "Nothing was found in this photo",
      "Ask about all of it, or draw a box around a thing.",
      whole,
    );
  const fileable = things.filter((thing) => !thing.filed.length && labelOf(thing));
  const fileAll = () =>
    addGroups(
      fileable.map((thing) => ({
        files: thing.files,
        box: thing.box,
        label: labelOf(thing),
        exists: !thing.samples.length,
      })),
    );
  const action =
    !settings.read_only &&
    fileable.length > 0 &&
    button(`Add ${counted(fileable.length, "named thing")} to the gallery`, fileAll);
  const filed = things.filter((thing) => thing.filed.length).length;
  const title = `${counted(things.length, "thing")}${filed ? `, ${filed} of them filed` : " found"}`;

  function tile(thing) {
    const number = things.indexOf(thing) + 1;
    const badge = h("span.badge", {}, thing.filed.length ? `${number} · filed` : number);
    return button([frame(thing.picture), badge], () => choose(thing.box), ".tile", {
      "aria-label": `Open ${number}, ${nameOf(thing)}`,
    });
  }
  const rows = [...Map.groupBy(things, nameOf)]
    .sort((one, other) => other[1].length - one[1].length)
    .map(([name, alike]) =>
      h(".counted.card", {}, h("h2", {}, `${alike.length} × ${name}`), h(".strip", {}, alike.map(tile))),
    );
  return [
    verdict(title, "Choose one to check it, correct it or add it to the gallery.", action, whole),
    rows,
  ];
}
