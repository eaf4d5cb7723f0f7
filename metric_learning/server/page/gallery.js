// The Gallery section: all labels, found by typing.
import { get, settings } from "./api.js";
import { askLabel } from "./dialogs.js";
import { counted, fileButton, h, quoted, searchField } from "./dom.js";
import { labelLink } from "./links.js";
import { picture } from "./pictures.js";
import { empty, pagedList } from "./states.js";
import { addFolders, addPhotos } from "./uploads.js";

export function gallerySection() {
  const list = h("div");
  const field = searchField("Find a label", () => refresh());
  const typed = () => field.value.trim();

  async function fetch(before, limit) {
    const labels = get("v1/labels", {
      containing: typed(),
      offset: before.filter((each) => each.label).length,
      limit,
    });
    return (await Promise.all([before.length || typed() ? [] : unlabelled(), labels])).flat();
  }

  const refresh = pagedList(list, {
    classes: ".grid",
    text: "Loading the labels…",
    fetch,
    render: card,
    nothing: () => nothing(typed()),
  });
  const onFiles = settings.read_only ? null : addSomewhere;
  const adders = onFiles && [
    fileButton("Add a folder", addFolders, ".by-mouse", { webkitdirectory: true, accept: null }),
    fileButton("Add photos", onFiles, ".primary", { multiple: true }),
  ];
  return { element: h("section", {}, h(".bar.unbroken.top", {}, field, adders), list), refresh, onFiles };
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

function nothing(containing) {
  if (containing) return empty(`No label contains ${quoted(containing)}`, "Try fewer letters.");
  return empty(
    "The gallery is empty",
    !settings.read_only &&
      "Add a few photos of each thing under its name, or drop a folder that has a folder for each.",
  );
}

async function addSomewhere(files) {
  const target = await askLabel(`Add ${counted(files.length, "photo")} under…`, {
    action: "Add",
    none: "Add without a label",
  });
  if (target) await addPhotos(files, target);
}
