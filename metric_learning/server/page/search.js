// The Search section: it takes photos, and shows one of them at a time.
import { settings } from "./api.js";
import { cameraButton } from "./camera.js";
import { button, enable, fileButton, fill, h } from "./dom.js";
import { frame } from "./pictures.js";
import { queryView } from "./query.js";

export function searchSection() {
  const [element, place, counter] = [h("section.search"), h("div"), h("span.quiet.line", { role: "status" })];
  let [files, views, position] = [[], [], 0];

  const choosers = (isFirst) => [
    fileButton(isFirst ? "Choose a photo" : "Another photo", onFiles, isFirst ? ".primary" : "", {
      multiple: true,
    }),
    cameraButton(onFiles),
  ];
  const previous = button("‹", () => turnTo(position - 1), ".square", { "aria-label": "Previous photo" });
  const next = button("›", () => turnTo(position + 1), ".square", { "aria-label": "Next photo" });
  const pager = h(".bar.unbroken.top", {}, previous, next, counter);

  function onFiles(given) {
    [files, views] = [given, []];
    pager.hidden = files.length < 2;
    fill(element, pager, place);
    turnTo(0);
  }

  function turnTo(wanted) {
    position = wanted;
    enable(previous, position > 0);
    enable(next, position < files.length - 1);
    fill(counter, `Photo ${position + 1} of ${files.length}: ${files[position].name}`);
    views[position] ??= queryView(files[position], choosers(false), examples(onFiles));
    fill(place, views[position].element);
    views[position].refresh();
  }

  const invitation = [
    h("img", { src: "page/photo.svg", alt: "", width: 96, height: 80 }),
    h("h1", {}, "What is in your photo?"),
    h("p.quiet.by-mouse", {}, "Drop or paste photos here, to look them up in the gallery."),
    h(".bar.centred", {}, choosers(true)),
  ];
  fill(element, h(".dropzone", {}, invitation, examples(onFiles)));
  return { element, onFiles, refresh: () => views[position]?.refresh() };
}

function examples(onFiles) {
  const buttons = settings.examples.map((encoded, position) => {
    const bytes = Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
    const file = new File([bytes], `example-${position + 1}.png`, { type: "image/png" });
    return button(
      frame(() => file),
      () => onFiles([file]),
      ".tile",
      { "aria-label": `Example ${position + 1}` },
    );
  });
  return (
    buttons.length > 0 && h(".examples", {}, h("p.quiet", {}, "Or try an example"), h(".strip", {}, buttons))
  );
}
