// The changes that the page can make to the gallery. Each says what it has seen, so that the server
// refuses it if someone else got there first. A `target` is { label, exists }.
import { patch, post, upload } from "./api.js";
import { askLabel, confirm } from "./dialogs.js";
import { counted, quoted, under } from "./dom.js";
import { change } from "./notices.js";

const photos = (list) => counted(list.length, "photo");
const idsOf = (records) => records.map((record) => record.id);

/** The records have one label. */
export function movePhotos(records, { label, exists }) {
  return change("Moving…", async () => {
    const reply = await patch("v1/images", {
      ids: idsOf(records),
      label,
      label_exists: exists,
      expected: { label: records[0].label },
    });
    if (!reply.change) return { text: `Already ${under(label)}.` };
    const text = label
      ? `Moved ${photos(records)} to ${quoted(reply.label)}.`
      : `Took the label off ${photos(records)}.`;
    return { text, changes: [reply.change] };
  });
}

export async function askAndMove(records, title = `Move ${photos(records)} to…`, action = "Move") {
  const target = await askLabel(title, { action, none: records[0].label && "Take the label off" });
  return target && movePhotos(records, target);
}

export function deletePhotos(records) {
  return change("Deleting…", async () => {
    const reply = await post("v1/images/remove", {
      ids: idsOf(records),
      expected: { label: records[0].label },
    });
    return { text: `Deleted ${photos(records)}.`, changes: [reply.change] };
  });
}

/** `attributes` has null for a key to delete; `seen` has the values that were shown. */
export function setAttributes(records, attributes, seen) {
  return change("Saving…", async () => {
    const reply = await patch("v1/images", {
      ids: idsOf(records),
      attributes,
      expected: { attributes: seen },
    });
    return { text: `Saved the attributes of ${photos(records)}.`, changes: [reply.change] };
  });
}

/** Resolves to the new name, if there is one. */
export async function askAndRename(old, action = "Rename") {
  const note = "Type a new name, or choose another label to merge the two.";
  const target = await askLabel(`${action} ${quoted(old)}`, { action, value: old, note });
  if (!target || target.label === old) return null;
  const warning = `The gallery already has ${quoted(target.label)}. The photos of ${quoted(old)} will join it.`;
  if (target.exists && !(await confirm("Merge the two labels?", warning, "Merge"))) return null;
  const done = await change("Renaming…", async () => {
    const reply = await post("v1/labels/rename", { old, new: target.label, merge: target.exists });
    const start = reply.merged ? `Merged ${quoted(old)} into` : `Renamed ${quoted(old)} to`;
    return { text: `${start} ${quoted(reply.label)}.`, changes: [reply.change], label: reply.label };
  });
  return done?.label;
}

/** `records` are the photos that the page shows under it. */
export async function askAndDeleteLabel(label, records) {
  const warning = `Its ${photos(records)} will go to the trash, and can be restored from there.`;
  if (!(await confirm(`Delete ${quoted(label)}?`, warning, `Delete ${photos(records)}`, ".danger")))
    return null;
  return change("Deleting…", async () => {
    const reply = await post("v1/labels/remove", { label, ids: idsOf(records) });
    return { text: `Deleted ${quoted(label)} and its ${photos(reply.ids)}.`, changes: [reply.change] };
  });
}

/** The empty label says that the gallery lacks the thing. `onKept` gets the history's entry. */
export function keepSample(file, box, label, onKept) {
  return change("Saving…", async () => {
    const reply = await upload("v1/samples", [file], { label, box });
    onKept(reply.change);
    const text = `Noted that this is ${label ? quoted(label) : "not in the gallery"}. Later answers learn from it.`;
    return { text, changes: [reply.change] };
  });
}
