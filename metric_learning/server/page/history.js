// The History section: every change with its undo, and the trash.
import { get, post, settings } from "./api.js";
import { confirm } from "./dialogs.js";
import { button, counted, fileName, h, under, when } from "./dom.js";
import { change, undo } from "./notices.js";
import { THUMBNAIL, fetchFromTrash, fetchPicture, frame } from "./pictures.js";
import { empty, searchableList } from "./states.js";

const MOST_A_REQUEST = 10_000; // the server's largest page

function section(current, action, listing) {
  const tab = (name, text) =>
    h("a.chip", { href: `#${name}`, "aria-current": name === current && "page" }, text);
  const { field, list, refresh } = searchableList("Label or file", {
    classes: ".list",
    pageSize: 30,
    ...listing,
  });
  const top = h(".bar.top.finder", {}, tab("history", "Changes"), tab("trash", "Trash"), field, action);
  return { element: h("section.narrow", {}, top, list), refresh };
}

export function historySection() {
  const fetch = (before, query) =>
    get("v1/changes", { ...query, ...(before.length && { before: before.at(-1).id }) });
  const nothing = () =>
    empty("No changes yet", "Every change to the gallery is listed here, and can be undone.");
  return section("history", null, { text: "Loading the history…", fetch, render: changeRow, nothing });
}

function changeRow({ id, time, action, summary, example, undone_by }) {
  const verb = undone_by ? "Redo" : "Undo";
  async function reverse() {
    const warning = "Every photo goes through the other model again. In a large gallery, that takes long.";
    if (action === "rebuild" && !(await confirm("Change the gallery's model?", warning, "Change the model")))
      return;
    await undo([undone_by ?? id], verb);
  }
  const facts = [`Change ${id}`, when(time), undone_by && `undone by change ${undone_by}`]
    .filter(Boolean)
    .join(" · ");
  return h(
    undone_by ? ".card.entry.undone" : ".card.entry",
    {},
    example && frame(() => fetchPicture(example, THUMBNAIL).catch(() => fetchFromTrash(example))),
    h(".grow", {}, h("span.summary", {}, summary), h("p.quiet", {}, facts)),
    !settings.read_only && action !== "purge" && button(verb, reverse, "", { "data-key": id }),
  );
}

export function trashSection() {
  let shown = []; // the ids of all that the list holds, also below the screen
  async function fetch(before, query) {
    if (!before.length) shown = await trashIds(query.containing);
    return get("v1/trash", { ...query, offset: before.length });
  }
  const nothing = () => empty("The trash is empty", "Deleted photos stay here for 30 days.");
  const emptier = !settings.read_only && button("Empty the trash…", () => purge(shown), ".danger");
  return section("trash", emptier, { text: "Loading the trash…", fetch, render: trashRow, nothing });
}

async function trashIds(containing) {
  const ids = [];
  for (;;) {
    const page = await get("v1/trash", { containing, offset: ids.length, limit: MOST_A_REQUEST });
    ids.push(...page.map((record) => record.id));
    if (page.length < MOST_A_REQUEST) return ids;
  }
}

function trashRow(record) {
  const restore = () => change("Restoring…", () => post("v1/images/restore", { ids: [record.id] }));
  const facts = `Was ${under(record.label)} · kept until ${when(record.expires)}`;
  return h(
    ".card.entry",
    {},
    frame(() => fetchFromTrash(record.id)),
    h(".grow", {}, h("span.line", {}, fileName(record)), h("span.quiet", {}, facts)),
    !settings.read_only && button("Restore", restore, "", { "data-key": record.id }),
  );
}

async function purge(ids) {
  const question = `Erase ${counted(ids.length, "photo")} for good?`;
  const warning = "This erases what is listed here, and what the history holds of it. It cannot be undone.";
  if (await confirm(question, warning, "Erase for good", ".danger"))
    await change("Erasing…", () => post("v1/trash/purge", { ids }), null);
}
