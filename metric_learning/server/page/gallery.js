// The Gallery section: all labels, found by typing.
import { get, settings } from "./api.js";
import { addPhotos } from "./changes.js";
import { askLabel } from "./dialogs.js";
import { counted, fileButton, h, quoted } from "./dom.js";
import { labelLink } from "./links.js";
import { picture } from "./pictures.js";
import { empty, endless, load } from "./states.js";

const PAGE = 60;
const TYPING_PAUSE = 150;
let typed = ""; // kept while a label is open

export function gallerySection() {
  const list = h("div");
  const field = h("input.grow", { type: "search", value: typed, placeholder: "Find a label", "aria-label": "Find a label" });
  let pause;
  field.addEventListener("input", () => {
    typed = field.value.trim();
    clearTimeout(pause);
    pause = setTimeout(refresh, TYPING_PAUSE);
  });

  function refresh() {
    const containing = typed;
    const labels = (before) => get("v1/labels", { containing, offset: before.length, limit: PAGE });
    load(list, "Loading the labels…", () => Promise.all([labels([]), !containing && unlabelledCard()]), show);

    function show([first, loose]) {
      if (!first.length && !loose) return nothing(containing);
      const grid = h(".grid", {}, loose);
      const render = ({ label, images, example }) => card(label, label, counted(images, "photo"), example);
      return endless(grid, PAGE, first, labels, render);
    }
  }

  refresh();
  const onFiles = settings.read_only ? null : addSomewhere;
  const add = onFiles && fileButton("Add photos", onFiles, ".primary", { multiple: true });
  return { element: h("section", {}, h(".bar.unbroken.top", {}, field, add), list), refresh, onFiles };
}

async function unlabelledCard() {
  const [first] = await get("v1/images", { label: "", limit: 1 });
  return first && card("", "Without a label", counted((await get("v1/index")).unlabelled, "photo"), first.id);
}

function card(label, title, detail, example) {
  const caption = h(".caption", {}, h("strong.lines", { title }, title), h("span.quiet.line", {}, detail));
  return h(label ? "a.card.label" : "a.card.label.loose", { href: labelLink(label) }, picture(example), caption);
}

function nothing(containing) {
  if (containing) return empty(`No label contains ${quoted(containing)}`, "Try fewer letters.");
  return empty("The gallery is empty", !settings.read_only && "Add a few photos of each thing, under its name.");
}

async function addSomewhere(files) {
  const wording = { action: "Add", note: "Choose a label, or type a new one.", none: "Add without a label" };
  const chosen = await askLabel(`Add ${counted(files.length, "photo")} under…`, wording);
  if (chosen) await addPhotos(files, chosen.label);
}
