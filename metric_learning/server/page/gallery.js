// The Gallery section: all labels, found by typing.
import { download, get, settings } from "./api.js";
import { askLabel, modal } from "./dialogs.js";
import { button, counted, fileButton, h } from "./dom.js";
import { labelLink } from "./links.js";
import { showError } from "./notices.js";
import { picture } from "./pictures.js";
import { empty, searchableList } from "./states.js";
import { addFolders, addPhotos } from "./uploads.js";

export function gallerySection() {
  async function fetch(before, query) {
    const labels = get("v1/labels", { ...query, offset: before.filter((each) => each.label).length });
    return (await Promise.all([before.length || query.containing ? [] : unlabelled(), labels])).flat();
  }
  const listing = { classes: ".grid", text: "Loading the labels…", fetch, render: card, nothing };
  const { field, list, refresh } = searchableList("Find a label", listing);
  const onFiles = settings.read_only ? null : addSomewhere;
  const adders = onFiles && [
    fileButton("Add a folder", addFolders, ".by-mouse", { webkitdirectory: true, accept: null }),
    fileButton("Add photos", onFiles, ".primary", { multiple: true }),
  ];
  return {
    element: h(
      "section",
      {},
      h(".bar.top.finder", {}, field, button("Download…", askAndDownload), adders),
      list,
    ),
    refresh,
    onFiles,
  };
}

async function unlabelled() {
  const [first] = await get("v1/images", { label: "", limit: 1 });
  return first ? [{ label: "", images: (await get("v1/index")).unlabelled, example: first.id }] : [];
}

function card({ label, images, example }) {
  const title = label || "Without a label";
  const caption = h(
    ".caption",
    {},
    h("strong.lines", { title }, title),
    h("span.quiet.line", {}, counted(images, "photo")),
  );
  return h(
    label ? "a.card.label" : "a.card.label.loose",
    { href: labelLink(label), "data-key": label },
    picture(example),
    caption,
  );
}

function nothing() {
  return empty(
    "The gallery is empty",
    !settings.read_only &&
      "Add a few photos of each thing under its name, or drop a folder that has a folder for each.",
  );
}

const addSomewhere = (files) =>
  askLabel(`Add ${counted(files.length, "photo")} under…`, (target) => addPhotos(files, target), {
    action: "Add",
    none: "Add without a label",
  });

async function askAndDownload() {
  const path = await modal("Download the gallery", (close) => [
    h(
      "p.quiet",
      {},
      "The zip holds every photo, and a table of their labels, boxes and attributes. To fill another gallery, unpack it and drop the folder on that gallery's page.",
    ),
    h(
      ".bar.end",
      {},
      button("Only the table", () => close("v1/images.csv")),
      button("Photos and table", () => close("v1/images.zip"), ".primary"),
    ),
  ]);
  if (path) await download(path).catch(showError);
}
