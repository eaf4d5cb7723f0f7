// The changes that the page can make to the gallery. Each says what it has seen, so that the server
// refuses it if someone else got there first. A `target` is { label, exists }.
import { patch, post, upload } from "./api.js";
import { askLabel, confirm } from "./dialogs.js";
import { counted, quoted } from "./dom.js";
import { change } from "./notices.js";

const photos = (list) => counted(list.length, "photo");
const idsOf = (records) => records.map((record) => record.id);

/** The records have one label. */
const asSeen = (records) => ({ ids: idsOf(records), expected: { label: records[0].label } });

export const movePhotos = (records, { label, exists }) =>
  change("Moving…", () => patch("v1/images", { ...asSeen(records), label, label_exists: exists }));

export const askAndMove = (records, title = `Move ${photos(records)} to…`, likely = [], action = "Move") =>
  askLabel(title, (target) => movePhotos(records, target), {
    action,
    likely,
    none: records[0].label && "Take the label off",
  });

export const deletePhotos = (records) => change("Deleting…", () => post("v1/images/remove", asSeen(records)));

/** Null stands for no such key, in the `attributes` to set and in those that were `seen`. */
export const setAttributes = (records, attributes, seen, onConflict) =>
  change("Saving…", () =>
    patch("v1/images", { ids: idsOf(records), attributes, expected: { attributes: seen } }).catch(
      async (error) => {
        if (error.code === "conflict") await onConflict(error);
        throw error;
      },
    ),
  );

export function askAndRename(old, action = "Rename") {
  async function save({ label, exists }) {
    if (label === old) return true;
    const warning = `The gallery already has ${quoted(label)}. The photos of ${quoted(old)} will join it.`;
    if (exists && !(await confirm("Merge the two labels?", warning, "Merge"))) return null;
    return change("Renaming…", () => post("v1/labels/rename", { old, new: label, merge: exists }));
  }
  const note = "Type a new name, or choose another label to merge the two.";
  return askLabel(`${action} ${quoted(old)}`, save, { action, value: old, note });
}

/** `records` are the photos that the page shows under it. */
export async function askAndDeleteLabel(label, records) {
  const warning = `Its ${photos(records)} will go to the trash, and can be restored from there.`;
  if (!(await confirm(`Delete ${quoted(label)}?`, warning, `Delete ${photos(records)}`, ".danger")))
    return null;
  return change("Deleting…", () => post("v1/labels/remove", { label, ids: idsOf(records) }));
}

/** The empty label says that the gallery lacks the thing. */
export const keepSample = ({ files, box }, label) =>
  change("Saving…", () => upload("v1/samples", files, { label, box: box?.join() }));

/** Gives what is stored of a thing another box. `onDone` runs before the page is drawn again. */
export const replaceBox = ({ files, filed, samples }, box, onDone) =>
  change("Saving…", async () => {
    const replace = (path, { id, label }) => upload(path, files, { label, box: box.join(), replaces: id });
    const replies = [];
    for (const record of filed) replies.push(await replace("v1/images", record));
    for (const sample of samples) replies.push(await replace("v1/samples", sample));
    onDone();
    return replies;
  });

export const removeThing = ({ filed, samples }, onDone) =>
  change("Removing…", async () => {
    const replies = [];
    if (filed.length) replies.push(await post("v1/images/remove", asSeen(filed)));
    if (samples.length) replies.push(await post("v1/samples/remove", { ids: idsOf(samples) }));
    onDone();
    return replies;
  });
