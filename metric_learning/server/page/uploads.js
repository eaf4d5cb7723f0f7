// Adds photos to the gallery: one, a batch, or a folder of folders that are named for their labels.
import { settings, upload } from "./api.js";
import { confirm } from "./dialogs.js";
import { button, counted, fill, h, under } from "./dom.js";
import { change, showBeside } from "./notices.js";

const FILES_A_REQUEST = 16;
const BYTES_A_REQUEST = 8e6;
const SYSTEM_FILES = /(^|\/)(\.|__MACOSX\/|thumbs\.db$|desktop\.ini$)/i;
const PARTS = /^(train|training|val|valid|validation|test|query|gallery)$/i;

const droppedPaths = new WeakMap();
const pathOf = (file) => droppedPaths.get(file) || file.webkitRelativePath || file.name;
export const isInFolder = (file) => pathOf(file).includes("/");

let uploadsUnderWay = 0;
addEventListener("beforeunload", (event) => uploadsUnderWay && event.preventDefault());

export const addPhotos = (files, target, box) => addGroups([{ files, ...target, box }]);

/** Each group is { files, label, exists, box }. A bad file keeps no other out. */
export function addGroups(groups) {
  const total = groups.reduce((sum, group) => sum + group.files.length, 0);
  const [words, bar] = [h("span.grow"), h("progress", { max: total, "aria-label": "Progress" })];
  let isStopped = false;
  const progress = h(
    ".notice.upload",
    {},
    words,
    total > 1 && [button("Stop", () => (isStopped = true)), bar],
  );
  const [replies, refused] = [[], []];
  let sent = 0;

  async function send(files, { label, exists, box }) {
    if (isStopped) return;
    fill(words, total > 1 ? `Adding photos: ${sent} of ${total} done…` : "Adding…");
    bar.value = sent;
    try {
      replies.push(await upload("v1/images", files, { label, label_exists: exists, box }));
    } catch (error) {
      if (total === 1 || ![400, 413].includes(error.status)) throw error;
      if (files.length > 1) {
        for (const file of files) await send([file], { label, exists, box });
        return;
      }
      const [{ name }, path] = [files[0], pathOf(files[0])];
      refused.push(
        error.message.includes(name)
          ? error.message.replace(name, () => path)
          : `"${path}": ${error.message}`,
      );
    }
    sent += files.length;
  }

  return change("", async () => {
    uploadsUnderWay += 1;
    showBeside(progress);
    let cause = "You stopped the upload.";
    try {
      for (const group of groups) for (const files of batches(group.files)) await send(files, group);
    } catch (error) {
      if (!sent) throw error;
      cause = error.message;
    } finally {
      uploadsUnderWay -= 1;
      progress.remove();
    }
    const unsent =
      sent < total ? [`${counted(total - sent, "photo was", "photos were")} not sent. ${cause}`] : [];
    return {
      text: outcome(replies, refused),
      changes: replies.map((reply) => reply.change),
      details: [...unsent, ...refused],
    };
  });
}

function* batches(files) {
  const [mostFiles, mostBytes] = [
    Math.min(FILES_A_REQUEST, settings.max_images),
    Math.min(BYTES_A_REQUEST, settings.max_upload_mb * 0.9e6),
  ];
  let [batch, bytes] = [[], 0];
  for (const file of files) {
    if (batch.length >= mostFiles || (batch.length && bytes + file.size > mostBytes)) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(file);
    bytes += file.size;
  }
  if (batch.length) yield batch;
}

function outcome(replies, refused) {
  const all = (name) => replies.flatMap((reply) => reply[name]);
  const [added, labels] = [all("new_ids").length, [...new Set(all("labels"))]];
  const known = all("ids").length - added;
  const place =
    labels.length > 1 ? `under ${counted(labels.filter(Boolean).length, "label")}` : under(labels[0]);
  const sentences = [
    added && `Added ${counted(added, "photo")} ${place}.`,
    known &&
      `${counted(known, "photo was", "photos were")} in the gallery already, and ${known > 1 ? "are" : "is"} ${place}.`,
    refused.length && `${counted(refused.length, "file")} could not be added.`,
  ];
  return sentences.filter(Boolean).join(" ") || "Nothing was added.";
}

/** A photo's label is its folder's path below the folder that all of them share. */
export async function addFolders(given) {
  const files = given.filter((file) => !SYSTEM_FILES.test(pathOf(file)));
  const folders = files.map((file) => pathOf(file).split("/").slice(0, -1));
  const hasRoot =
    folders.every((names) => names[0] === folders[0][0]) && folders.some((names) => names.length > 1);
  const byLabel = new Map();
  files.forEach((file, position) => {
    const names = folders[position].slice(hasRoot ? 1 : 0);
    const label = names.slice(names.length > 1 && PARTS.test(names[0]) ? 1 : 0).join("/");
    if (!byLabel.has(label)) byLabel.set(label, []);
    byLabel.get(label).push(file);
  });
  const groups = [...byLabel.keys()].sort().map((label) => ({ label, files: byLabel.get(label) }));
  const rows = groups.map(({ label, files }) =>
    h(
      "li.bar",
      {},
      h("span.grow", {}, label || "Without a label"),
      h("span.quiet", {}, counted(files.length, "file")),
    ),
  );
  const content = [
    h("p.quiet", {}, "Each folder's name becomes the label of its photos."),
    h("ul.folders", { tabindex: 0 }, rows),
  ];
  if (await confirm(`Add ${counted(files.length, "file")} to the gallery?`, content, "Add"))
    await addGroups(groups);
}

/** The files of a drop, with those inside its folders. Call it before the event is over. */
export async function droppedFiles(transfer) {
  const items = [...transfer.items].filter((item) => item.kind === "file");
  const found = items.map((item) =>
    item.webkitGetAsEntry()?.isDirectory ? filesUnder(item.webkitGetAsEntry()) : item.getAsFile(),
  );
  return (await Promise.all(found)).flat();
}

async function filesUnder(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    droppedPaths.set(file, entry.fullPath.slice(1));
    return [file];
  }
  const [reader, entries] = [entry.createReader(), []];
  for (;;) {
    const some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject)); // a hundred at a time
    if (!some.length) return (await Promise.all(entries.map(filesUnder))).flat();
    entries.push(...some);
  }
}
