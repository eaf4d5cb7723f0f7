// Adds photos to the gallery: one, a batch, a folder of class folders, or an unpacked download.
import { post, settings, upload } from "./api.js";
import { confirm } from "./dialogs.js";
import { button, byNumbers, counted, fill, h, randomName, under } from "./dom.js";
import { change, showBeside, showError, showList } from "./notices.js";

const FILES_A_REQUEST = 16;
const BYTES_A_REQUEST = 8e6;
const SYSTEM_FILES = /(^|\/)(\.|__MACOSX\/|thumbs\.db$|desktop\.ini$)/i;
const PARTS = /^(train|training|val|valid|validation|test|query|gallery)$/i;

const TABLE = "labels.csv";

const droppedPaths = new WeakMap();
const pathOf = (file) => droppedPaths.get(file) || file.webkitRelativePath || file.name;
export const isInFolder = (file) => pathOf(file).includes("/");

let uploadsUnderWay = 0;
addEventListener("beforeunload", (event) => uploadsUnderWay && event.preventDefault());

export const addPhotos = (files, target, box) => addGroups([{ files, ...target, box }]);

/**
 * Each group is { files, label, exists, box, attributes }. All become one entry of the
 * history, and a bad file keeps no other out. `leftOut` has a line for each file that is not sent.
 */
export async function addGroups(groups, leftOut = [], move = false) {
  const total = groups.reduce((sum, group) => sum + group.files.length, 0);
  const [words, bar] = [h("span.grow"), h("progress", { max: total, "aria-label": "Progress" })];
  const progress = h(
    ".notice.upload",
    {},
    words,
    total > 1 && [button("Stop", () => (isStopped = true)), bar],
  );
  const [batch, lines, held] = [randomName(), [...leftOut], []];
  let [sent, isStopped, outcome] = [0, false, { summary: "Nothing was added." }];

  async function send(files, group) {
    if (isStopped) return;
    const { label, exists, box, attributes } = group;
    fill(words, total > 1 ? `Adding photos: ${sent} of ${total} done…` : "Adding…");
    bar.value = sent;
    try {
      const fields = {
        label,
        label_exists: exists,
        box: box?.join(),
        attributes: JSON.stringify(attributes),
      };
      const { summary, change, skipped } = await upload("v1/images", files, { ...fields, batch, move });
      if (change || total === 1) outcome = { summary, change };
      for (const { name, reason, code } of skipped) {
        const file = files.find((each) => each.name === name) ?? files[0];
        lines.push(`"${pathOf(file)}": ${reason}`);
        if (["held", "deleted"].includes(code)) held.push({ ...group, files: [file], reason });
      }
    } catch (error) {
      if (total === 1 || ![400, 413].includes(error.status)) throw error;
      if (files.length > 1) {
        for (const file of files) await send([file], group);
        return;
      }
      const [{ name }, path] = [files[0], pathOf(files[0])];
      lines.push(
        error.message.includes(name)
          ? error.message.replace(name, () => path)
          : `"${path}": ${error.message}`,
      );
    }
    sent += files.length;
  }

  let unsent = "You stopped the upload.";
  const done = await change("", async () => {
    uploadsUnderWay += 1;
    showBeside(progress);
    try {
      for (const group of groups) for (const files of batches(group.files)) await send(files, group);
    } catch (error) {
      if (!sent) throw error;
      unsent = error.message;
    } finally {
      uploadsUnderWay -= 1;
      progress.remove();
    }
    return outcome;
  });
  if (done && total === 1 && held.length) await askAndMoveHeld(held);
  else if (done && (lines.length || sent < total)) {
    const title = [
      lines.length && `${counted(lines.length, "file was", "files were")} left out.`,
      sent < total && `${counted(total - sent, "photo was", "photos were")} not sent. ${unsent}`,
    ];
    const mover =
      held.length > 0 && button("Move them…", async () => (await askAndMoveHeld(held)) && mover.remove());
    showList(title.filter(Boolean).join(" "), lines, mover);
  }
  return done;
}

/** A photo that was filed otherwise, or deleted, stays so without a yes. */
async function askAndMoveHeld(held) {
  const rows = held.map(({ files: [file], label, reason }) =>
    h("li", {}, `File "${pathOf(file)}" ${under(label)}?`, h("p.quiet", {}, reason)),
  );
  const title = `The gallery knows ${held.length > 1 ? `these ${held.length} photos` : "this photo"}`;
  return (await confirm(title, h("ul.folders", { tabindex: 0 }, rows), "Move")) && addGroups(held, [], true);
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

export async function addFolders(given) {
  const files = given.filter((file) => !SYSTEM_FILES.test(pathOf(file)));
  const tables = files.filter((file) => file.name === TABLE);
  const plan = tables.length ? await byTables(tables, files).catch(showError) : byFolders(files);
  if (!plan) return;
  const labels = Map.groupBy(plan.groups, (group) => group.label);
  const sizeOf = (groups) => counted(groups.flatMap((group) => group.files).length, "file");
  const rows = [...labels.keys()]
    .sort(byNumbers)
    .map((label) =>
      h(
        "li.bar",
        {},
        h("span.grow", {}, label || "Without a label"),
        h("span.quiet", {}, sizeOf(labels.get(label))),
      ),
    );
  const content = [h("p.quiet", {}, plan.note), h("ul.folders", { tabindex: 0 }, rows)];
  if (await confirm(`Add ${sizeOf(plan.groups)} to the gallery?`, content, "Add"))
    await addGroups(plan.groups, plan.leftOut);
}

/** A photo's label is its folder's path below the folder that all of them share. */
function byFolders(files) {
  const foldersOf = (file) => pathOf(file).split("/").slice(0, -1);
  const folders = files.map(foldersOf);
  const hasRoot =
    folders.every((names) => names[0] === folders[0][0]) && folders.some((names) => names.length > 1);
  function labelOf(file) {
    const names = foldersOf(file).slice(hasRoot ? 1 : 0);
    return names.slice(names.length > 1 && PARTS.test(names[0]) ? 1 : 0).join("/");
  }
  const sorted = files.toSorted((one, other) => byNumbers(pathOf(one), pathOf(other)));
  const groups = [...Map.groupBy(sorted, labelOf)].map(([label, files]) => ({ label, files }));
  return { groups, note: "Each folder's name becomes the label of its photos." };
}

/** The server reads a download's table, whose paths start at the table's own folder. */
async function byTables(tables, files) {
  const byPath = new Map(files.map((file) => [pathOf(file), file]));
  const [unused, rows, leftOut] = [new Set(byPath.keys()), [], []];
  for (const table of tables) {
    unused.delete(pathOf(table));
    const form = new FormData();
    form.append("table", table, TABLE);
    for (const { path, name, ...facts } of await post("page/table", form)) {
      const whole = pathOf(table).slice(0, -TABLE.length) + path;
      unused.delete(whole);
      if (!byPath.has(whole)) leftOut.push(`"${whole}" is in the table, but not in the folder.`);
      else rows.push({ facts, file: renamed(byPath.get(whole), name) });
    }
  }
  leftOut.push(...[...unused].map((path) => `"${path}" is not in the table.`));
  const alike = Map.groupBy(rows, ({ facts }) => JSON.stringify(facts)).values();
  const groups = [...alike].map((own) => ({ ...own[0].facts, files: own.map((row) => row.file) }));
  return { groups, leftOut, note: `The labels, boxes and attributes are those of ${TABLE}.` };
}

function renamed(file, name) {
  const copy = new File([file], name || file.name);
  droppedPaths.set(copy, pathOf(file));
  return copy;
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
