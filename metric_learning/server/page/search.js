// The Search section. Each question has its own address, so that Back leads to the one before.
import { answerView, matchGrid, withStored } from "./answer.js";
import { get, preview, settings, upload } from "./api.js";
import { cameraButton } from "./camera.js";
import { button, counted, enable, fileButton, fileName, fill, h, quoted, randomName } from "./dom.js";
import { optionsBar, search } from "./filters.js";
import { linkTo } from "./links.js";
import { dismiss } from "./notices.js";
import { frame, picture } from "./pictures.js";
import { queryView } from "./query.js";
import { load } from "./states.js";

const LOOKING = "Looking through the gallery…";
const POOLINGS = {
  "": "Each photo by itself",
  together: "All show one thing",
  by_sequence: "One thing a sighting",
};
const given = new Map(); // the files of each question, by the name in its address

export function askAbout(files) {
  const photos = randomName();
  given.set(photos, files);
  location.hash = linkTo("search", { photos });
}

export function searchSection(query) {
  const [files, bar] = [given.get(query.get("photos")), optionsBar()];
  const view = files
    ? photosView(files)
    : query.has("like") || query.has("text")
      ? listView(query)
      : startView();
  const element = h("section.search", {}, h(".bar.top", {}, view.controls, bar.element), view.element);
  return { element, onEnter: dismiss, refresh: () => (bar.refresh(), view.refresh()) };
}

const choosers = (text, classes) => [
  fileButton(text, askAbout, classes, { multiple: true }),
  cameraButton(askAbout),
];

function startView() {
  const words = wordsForm("");
  const element = h(
    ".dropzone",
    {},
    h("img", { src: "page/photo.svg", alt: "", width: 96, height: 80 }),
    h("h1", {}, "What is in your photo?"),
    h("p.quiet.by-mouse", {}, "Drop or paste photos here, to look them up in the gallery."),
    h(".bar.centred", {}, choosers("Choose a photo", ".primary")),
    words,
    examples(),
  );
  words.hidden = true;
  const refresh = () =>
    get("v1/index").then(
      (facts) => (words.hidden = !facts.text_search),
      () => {},
    );
  return { element, refresh };
}

function wordsForm(value) {
  const name = "Describe it in words";
  const field = h("input", { type: "search", value, placeholder: name, "aria-label": name, required: true });
  function onsubmit(event) {
    event.preventDefault();
    const text = field.value.trim();
    field.value = value; // Back finds this form beside its own results
    location.hash = linkTo("search", { text });
  }
  return h("form.bar.unbroken.words", { onsubmit }, field, h("button", {}, "Search"));
}

/** The photos that are nearest to some words, or to one of the gallery's own. */
function listView(query) {
  const [like, text, element] = [query.get("like"), query.get("text"), h(".answer")];
  const fetch = () => Promise.all([search([], { like, text }), like && get(`v1/images/${Number(like)}`)]);
  const render = ([[result], record]) => [
    h(
      ".entry",
      {},
      record && picture(record.id),
      h("h1.grow", {}, `Like ${record ? fileName(record) : quoted(text)}`),
    ),
    matchGrid(result.matches),
  ];
  return { element, controls: text && wordsForm(text), refresh: () => load(element, LOOKING, fetch, render) };
}

/** One photo at a time, or several as one question. */
function photosView(files) {
  const [element, counter, views] = [h("div"), h("span.quiet.line", { role: "status" }), new Map()];
  let position = 0;
  const previous = button("‹", () => turn(-1), ".square", { "aria-label": "Previous photo" });
  const next = button("›", () => turn(1), ".square", { "aria-label": "Next photo" });
  const pager = h(".bar.unbroken.pager", {}, previous, next, counter);
  const choices = Object.entries(POOLINGS).map(([value, text]) => h("option", { value }, text));
  const pooling = h("select", { "aria-label": "How to answer", onchange: () => turn(0) }, choices);

  function turn(step) {
    position += step;
    dismiss();
    refresh();
  }

  function refresh() {
    enable(previous, position > 0);
    enable(next, position < files.length - 1);
    fill(counter, `Photo ${position + 1} of ${files.length}: ${files[position].name}`);
    pager.hidden = Boolean(pooling.value);
    const key = pooling.value || position;
    if (!views.has(key))
      views.set(
        key,
        pooling.value ? pooledView(files, key) : queryView(files[key], choosers("Another photo"), examples()),
      );
    if (element.firstChild !== views.get(key).element) fill(element, views.get(key).element);
    views.get(key).refresh();
  }

  return { element, controls: files.length > 1 && [pooling, pager], refresh };
}

function pooledView(files, pooling) {
  const element = h(".answer");
  // An answer lists its photos by name, and a phone calls them all image.jpg.
  const named = new Map(files.map((file, position) => [`${position + 1}. ${file.name}`, file]));
  const previews = new Map();
  const pictureOf = (file) =>
    previews.get(file) ??
    previews
      .set(
        file,
        preview(file).then(({ blob }) => blob),
      )
      .get(file);

  function fetch() {
    const sent = [...named].map(([name, file]) => new File([file], name));
    return Promise.all([search(sent, { [pooling]: true }), upload("v1/stored", files)]);
  }

  function render([results, stored]) {
    return results.map((result) => {
      const own = result.queries.map((name) => named.get(name));
      const thing = { files: own, box: null, result, picture: () => pictureOf(own[0]) };
      const photos = h(
        ".grid",
        {},
        own.map((file) => frame(() => pictureOf(file), file.name)),
      );
      return h(
        ".columns",
        {},
        h(
          ".query.card",
          {},
          photos,
          h(".bar", {}, h("span.quiet.grow", {}, counted(own.length, "photo")), choosers("Other photos")),
        ),
        h(
          ".answer",
          {},
          answerView(
            withStored(
              thing,
              own.map((file) => stored[files.indexOf(file)]),
            ),
          ),
        ),
      );
    });
  }

  return { element, refresh: () => load(element, LOOKING, fetch, render) };
}

function examples() {
  const buttons = settings.examples.map((encoded, position) => {
    const bytes = Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
    const file = new File([bytes], `example-${position + 1}.png`, { type: "image/png" });
    return button(
      frame(() => file),
      () => askAbout([file]),
      ".tile",
      { "aria-label": `Example ${position + 1}` },
    );
  });
  return (
    buttons.length > 0 && h(".examples", {}, h("p.quiet", {}, "Or try an example"), h(".strip", {}, buttons))
  );
}
