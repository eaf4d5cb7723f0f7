// Every change that the page can make to the gallery, each with its inverse.
import { patch, post, upload } from "./api.js";
import { counted, quoted } from "./dom.js";
import { change, showWait } from "./notices.js";

const setLabel = (ids, label) => patch("v1/images", { ids, label });
const restore = (ids) => post("v1/images/restore", { ids });
const photos = (list) => counted(list.length, "photo");
const under = (label) => (label ? `under ${quoted(label)}` : "without a label");

/** One file a request, so that a broken one does not keep the others out. */
export function addPhotos(files, label, box) {
  return change("Adding…", async () => {
    const added = [];
    const problems = [];
    for (const [done, file] of files.entries()) {
      showWait(`Adding photo ${done + 1} of ${files.length}…`);
      await upload("v1/images", file, { label, box }).then(
        (answer) => added.push(...answer.new_ids),
        (error) => problems.push(error),
      );
    }
    if (problems.length === files.length) throw problems[0];
    const known = files.length - added.length - problems.length;
    const sentences = [
      added.length && `Added ${photos(added)} ${under(label)}.`,
      known && `${counted(known, "photo was", "photos were")} already in the gallery`,
      known && (label ? `(now ${under(label)}).` : "(not added again)."),
      problems.length && `${counted(problems.length, "file")} failed: ${problems[0].message}`,
    ];
    const undo = added.length ? () => post("v1/images/remove", { ids: added }) : null;
    return [sentences.filter(Boolean).join(" "), undo];
  });
}

export function movePhotos(ids, from, to) {
  return change("Moving…", async () => {
    await setLabel(ids, to);
    const text = to ? `Moved ${photos(ids)} to ${quoted(to)}.` : `Took the label off ${photos(ids)}.`;
    return [text, () => setLabel(ids, from)];
  });
}

export function deletePhotos(ids) {
  return change("Deleting…", async () => {
    await post("v1/images/remove", { ids });
    return [`Deleted ${photos(ids)}.`, () => restore(ids)];
  });
}

/** `attributes` has null for a key to delete. */
export function setAttributes(records, attributes) {
  return change("Saving…", async () => {
    await patch("v1/images", { ids: records.map((record) => record.id), attributes });
    const undo = async () => {
      const idsByValues = new Map();
      for (const { id, attributes: had } of records) {
        const old = Object.keys(attributes).map((key) => [key, Object.hasOwn(had, key) ? had[key] : null]);
        const values = JSON.stringify(Object.fromEntries(old));
        idsByValues.set(values, idsByValues.get(values) ?? []).get(values).push(id);
      }
      for (const [values, ids] of idsByValues) await patch("v1/images", { ids, attributes: JSON.parse(values) });
    };
    return [`Saved the attributes of ${photos(records)}.`, undo];
  });
}

export function renameLabel(old, name, merges) {
  return change("Renaming…", async () => {
    const { ids } = await post("v1/labels/rename", { old, new: name });
    return merges
      ? [`Merged ${quoted(old)} into ${quoted(name)}.`, () => setLabel(ids, old)]
      : [`Renamed ${quoted(old)} to ${quoted(name)}.`, () => post("v1/labels/rename", { old: name, new: old })];
  });
}

export function deleteLabel(label) {
  return change("Deleting…", async () => {
    const { ids } = await post("v1/labels/remove", { label });
    return [`Deleted ${quoted(label)} and its ${photos(ids)}.`, () => restore(ids)];
  });
}

export function decidePair(pair, same) {
  const both = { first: pair.first.id, second: pair.second.id };
  return change("Saving…", async () => {
    const { ids, before, after } = await post("v1/review", { ...both, same });
    const undo = async () => {
      if (ids.length) await setLabel(ids, before);
      await post("v1/review", { ...both, same: null });
    };
    const effect = ids.length ? `${photos(ids)} now ${under(after)}` : "saved";
    return [`${same ? "Same" : "Different"}: ${effect}.`, undo];
  });
}
