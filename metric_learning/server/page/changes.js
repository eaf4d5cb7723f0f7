// Every change that the page can make to the gallery. The server's history undoes them.
import { patch, post, reviewer, upload } from "./api.js";
import { counted, quoted } from "./dom.js";
import { change, showWait } from "./notices.js";

/** Undoes these replies' entries, newest first, and resolves to what the server left alone. */
function undoing(...replies) {
  const entries = replies.map((reply) => reply.change).filter(Boolean);
  if (!entries.length) return null;
  return async () => {
    const skipped = [];
    while (entries.length) {
      skipped.push(...(await post(`v1/changes/${entries.at(-1)}/undo`)).skipped);
      entries.pop();
    }
    return skipped;
  };
}

const photos = (list) => counted(list.length, "photo");
const under = (label) => (label ? `under ${quoted(label)}` : "without a label");

/** One file a request, so that a broken one does not keep the others out. */
export function addPhotos(files, label, box) {
  return change("Adding…", async () => {
    const added = [];
    const problems = [];
    const replies = [];
    for (const [done, file] of files.entries()) {
      showWait(`Adding photo ${done + 1} of ${files.length}…`);
      await upload("v1/images", file, { label, box }).then(
        (answer) => (added.push(...answer.new_ids), replies.push(answer)),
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
    return [sentences.filter(Boolean).join(" "), undoing(...replies)];
  });
}

export function movePhotos(ids, from, to) {
  return change("Moving…", async () => {
    const reply = await patch("v1/images", { ids, label: to, expected: { label: from } });
    const text = to ? `Moved ${photos(ids)} to ${quoted(reply.label)}.` : `Took the label off ${photos(ids)}.`;
    return [text, undoing(reply)];
  });
}

export function deletePhotos(ids, label) {
  return change("Deleting…", async () => {
    const reply = await post("v1/images/remove", { ids, expected: { label } });
    return [`Deleted ${photos(ids)}.`, undoing(reply)];
  });
}

/** `attributes` has null for a key to delete. */
export function setAttributes(records, attributes) {
  return change("Saving…", async () => {
    const reply = await patch("v1/images", { ids: records.map((record) => record.id), attributes });
    return [`Saved the attributes of ${photos(records)}.`, undoing(reply)];
  });
}

export function renameLabel(old, name, merge) {
  return change("Renaming…", async () => {
    const reply = await post("v1/labels/rename", { old, new: name, merge: Boolean(merge) });
    const text = reply.merged ? `Merged ${quoted(old)} into` : `Renamed ${quoted(old)} to`;
    return [`${text} ${quoted(reply.label)}.`, undoing(reply)];
  });
}

/** `ids` are the photos that the page shows under it. */
export function deleteLabel(label, ids) {
  return change("Deleting…", async () => {
    const reply = await post("v1/labels/remove", { label, ids });
    return [`Deleted ${quoted(label)} and its ${photos(reply.ids)}.`, undoing(reply)];
  });
}

export function decidePair({ kind, first, second }, same) {
  const seen = { first: first.id, second: second.id, labels: [first.label, second.label] };
  return change("Saving…", async () => {
    const reply = await post("v1/review", { ...seen, same, reviewer, settle: kind === "disputed" });
    const saved = reply.disputed ? "another reviewer disagrees" : "saved";
    const effect = reply.ids.length ? `${photos(reply.ids)} now ${under(reply.after)}` : saved;
    return [`${same ? "Same" : "Different"}: ${effect}.`, undoing(reply)];
  });
}
