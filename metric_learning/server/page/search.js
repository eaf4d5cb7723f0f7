// The Search section: a photo on one side, the answer on the other.
import { answerView } from "./answer.js";
import { get, settings, upload } from "./api.js";
import { boxable } from "./box.js";
import { cameraButton } from "./camera.js";
import { button, fileButton, fill, h } from "./dom.js";
import { frame, imageOf } from "./pictures.js";
import { empty, load } from "./states.js";

const NEIGHBOURS = 64; // enough to show several photos of each candidate
const DRAG = "Drag a box to ask about one thing in the photo.";
const BY_KEYS = " Or: arrows move a box, Shift and arrows resize it, Enter searches.";

let section; // kept, so that a look at the gallery does not lose the query
let isStale = false;
addEventListener("changed", () => (isStale = true));

export function searchSection() {
  section ??= build();
  if (isStale) section.refresh();
  return section;
}

function build() {
  const element = h("section.search");
  const choosers = (primary) => [
    fileButton(primary ? "Choose a photo" : "Another photo", onFiles, primary ? ".primary" : ""),
    cameraButton(onFiles),
  ];
  let newest, askAgain;

  async function onFiles([file]) {
    newest = file;
    const image = await imageOf(file, "Your photo").catch(() => null);
    if (file !== newest) return;
    const answer = h(".answer", { "aria-live": "polite" });
    const whole = button("Use the whole photo", () => photo.clear(), "", { hidden: true });
    const photo = image && boxable(image, ask);

    function ask(box) {
      [isStale, askAgain, whole.hidden] = [false, () => ask(box), !box];
      const render = (result) => answerView(result, { file, image, box });
      load(answer, "Looking through the gallery…", () => search(file, box), render);
    }

    const shown = photo
      ? [h(".stage", {}, photo.element), h("p.quiet", {}, DRAG, h("span.by-keys", {}, BY_KEYS))]
      : empty(file.name, "Your browser cannot show this file.");
    const query = h(".query.card", {}, shown, h(".bar", {}, choosers(false), whole), examples(onFiles));
    fill(element, h(".columns", {}, query, answer));
    ask(null);
    photo?.element.focus({ preventScroll: true });
  }

  const invitation = [
    h("img", { src: "page/photo.svg", alt: "", width: 96, height: 80 }),
    h("h1", {}, "What is in your photo?"),
    h("p.quiet", {}, "Drop or paste a photo here, to look it up in the gallery."),
    h(".bar.centred", {}, choosers(true)),
  ];
  return { element: fill(element, h(".dropzone", {}, invitation, examples(onFiles))), onFiles, refresh: () => askAgain?.() };
}

/** Resolves to null when the gallery is empty. */
async function search(file, box) {
  if (!(await get("v1/images", { limit: 1 })).length) return null;
  return (await upload("v1/search", file, { top_k: NEIGHBOURS, box }))[0];
}

function examples(onFiles) {
  const buttons = settings.examples.map((encoded, position) => {
    const bytes = Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
    const file = new File([bytes], `example-${position + 1}.png`, { type: "image/png" });
    return button(frame(() => file, ""), () => onFiles([file]), ".tile", { "aria-label": `Example ${position + 1}` });
  });
  return buttons.length > 0 && h(".examples", {}, h("p.quiet", {}, "Or try an example"), h(".strip", {}, buttons));
}
