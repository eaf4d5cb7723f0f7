// The History section: every change with its undo, and the trash.
import { get, post, settings } from "./api.js";
import { confirm } from "./dialogs.js";
import { button, counted, fileName, h, under, when } from "./dom.js";
import { change, undo } from "./notices.js";
import { THUMBNAIL, fetchFromTrash, fetchPicture, frame } from "./pictures.js";
import { empty, pagedList } from "./states.js";

function section(current, action, listing) {
  const list = h("div");
  const tab = (name, text) =>
    h("a.chip", { href: `#${name}`, "aria-current": name === current && "page" }, text);
  const top = h(".bar.top", {}, tab("history", "Changes"), tab("trash", "Trash"), h("span.grow"), action);
  return {
    element: h("section.narrow", {}, top, list),
    refresh: pagedList(list, { classes: ".list", pageSize: 30, ...listing }),
  };
}

export function historySection() {
  const fetch = (before, limit) =>
    get("v1/changes", { limit, ...(before.length && { before: before.at(-1).id }) });
  const nothing = () =>
    empty("No changes yet", "Every change to the gallery is listed here, and can be undone.");
  return section("history", null, { text: "Loading the history…", fetch, render: changeRow, nothing });
}

function changeRow({ id, time, action, summary, images, undone_by }) {
  async function reverse() {
    const warning = "Every photo goes through the other model again. In a large gallery, that takes long.";
    if (action === "rebuild" && !(await confirm("Change the gallery's model?", warning, "Change the model")))
      return;
    await undo([undone_by ?? id], summary, undone_by ? "Redo" : "Undo");
  }
  const facts = [`Change ${id}`, when(time), undone_by && `undone by change ${undone_by}`]
    .filter(Boolean)
    .join(" · ");
  const words = h(".grow", {}, h("span.summary", {}, summary), h("p.quiet", {}, facts));
  const undoer =
    !settings.read_only &&
    action !== "purge" &&
    button(undone_by ? "Redo" : "Undo", reverse, "", { "data-key": id });
  return h(
    undone_by ? ".card.entry.undone" : ".card.entry",
    {},
    images > 0 && frame(() => firstPicture(id)),
    words,
    undoer,
  );
}

async function firstPicture(change) {
  const { subject } = (await get(`v1/changes/${change}`, { limit: 10 })).edits.find(
    (edit) => edit.kind === "image",
  );
  return fetchPicture(subject, THUMBNAIL).catch(() => fetchFromTrash(subject));
}

export function trashSection() {
  const fetch = (before, limit) => get("v1/trash", { offset: before.length, limit });
  const nothing = () => empty("The trash is empty", "Deleted photos stay here for 30 days.");
  const emptier = !settings.read_only && button("Empty the trash…", purge, ".danger");
  return section("trash", emptier, { text: "Loading the trash…", fetch, render: trashRow, nothing });
}

function trashRow(record) {
  const restore = () =>
    change("Restoring…", async () => {
      const reply = await post("v1/images/restore", { ids: [record.id] });
      return { text: `Restored ${fileName(record)}.`, changes: [reply.change] };
    });
  const facts = `Was ${under(record.label)} · kept until ${when(record.expires)}`;
  const words = h(".grow", {}, h("span.line", {}, fileName(record)), h("span.quiet", {}, facts));
  return h(
    ".card.entry",
    {},
    frame(() => fetchFromTrash(record.id)),
    words,
    !settings.read_only && button("Restore", restore, "", { "data-key": record.id }),
  );
}

async function purge() {
  if (
    !(await confirm(
      "Empty the trash?",
      "Every photo in it is erased for good. This cannot be undone.",
      "Erase for good",
      ".danger",
    ))
  )
    return;
  await change("Erasing…", async () => ({
    text: `Erased ${counted((await post("v1/trash/purge")).purged, "photo")} for good.`,
  }));
}
