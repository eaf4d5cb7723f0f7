// Shows the section that the address names, and hands it files, keys and news of changes.
// A section is { element, refresh, onFiles?, keys? }.
import { get, settings } from "./api.js";
import { decisionsSection } from "./decisions.js";
import { counted, fill } from "./dom.js";
import { gallerySection } from "./gallery.js";
import { historySection, trashSection } from "./history.js";
import { labelSection } from "./label.js";
import { currentPlace } from "./links.js";
import { showError, undoShown } from "./notices.js";
import { reviewSection } from "./review.js";
import { searchSection } from "./search.js";
import { failure } from "./states.js";
import { addFolders, droppedFiles, isInFolder } from "./uploads.js";

/** Each with the link of the header that it belongs to. */
const SECTIONS = new Map([
  ["search", [searchSection, "#search"]],
  ["gallery", [(label) => (label === null ? gallerySection() : labelSection(label)), "#gallery"]],
  ["review", [reviewSection, "#review"]],
  ["decisions", [decisionsSection, "#review"]],
  ["history", [historySection, "#history"]],
  ["trash", [trashSection, "#history"]],
]);
const LABELS_KEPT = 5;
const main = document.querySelector("main");
const visited = new Map(); // sections are kept, so that Back finds each as it was left
let section = null;

function sectionAt(name, label = null) {
  const key = label === null ? name : `${name}?${label}`;
  const found = visited.get(key) ?? SECTIONS.get(name)[0](label);
  visited.delete(key);
  visited.set(key, found);
  for (const old of [...visited.keys()].filter((each) => each.includes("?")).slice(0, -LABELS_KEPT))
    visited.delete(old);
  return found;
}

function navigate() {
  const { name, label } = currentPlace();
  const known = SECTIONS.has(name) ? name : "search";
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = link.hash === SECTIONS.get(known)[1] ? "page" : null;
  if (section)
    Object.assign(section, {
      scrolled: scrollY,
      focused: main.contains(document.activeElement) && document.activeElement,
    });
  const isFirst = !section;
  section = sectionAt(known, label);
  fill(main, section.element);
  scrollTo(0, section.scrolled ?? 0);
  if (!isFirst) (section.focused || main).focus({ preventScroll: true });
  refresh();
}

async function refresh() {
  section.refresh();
  const facts = await get("v1/index").catch(() => null); // the section says what is wrong
  const holdings = facts && `${counted(facts.images, "photo")} · ${counted(facts.classes, "label")}`;
  fill(document.getElementById("holdings"), holdings, facts && settings.read_only && " · read-only");
}

async function start() {
  try {
    Object.assign(settings, await get("page/settings"));
  } catch (error) {
    return fill(main, failure(error, start));
  }
  document.getElementById("demonstration").hidden = !settings.demonstration;
  navigate();
}

const hasDialog = () => document.querySelector("dialog") !== null;

/** Folders fill the gallery. A section that takes no photos leaves them to the search. */
function receive(files) {
  if (!files.length || !section || hasDialog()) return;
  if (files.some(isInFolder) && !settings.read_only) return addFolders(files);
  if (!section.onFiles) location.hash = "#search";
  (section.onFiles ?? sectionAt("search").onFiles)(files);
}

history.scrollRestoration = "manual";
addEventListener("hashchange", () => section && navigate());
addEventListener("changed", refresh);
addEventListener(
  "paste",
  (event) =>
    event.clipboardData.files.length && (event.preventDefault(), receive([...event.clipboardData.files])),
);
addEventListener("dragover", (event) => (event.preventDefault(), document.body.classList.add("dropping")));
addEventListener("dragleave", () => document.body.classList.remove("dropping"));
addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dropping");
  droppedFiles(event.dataTransfer).then(receive, showError);
});
addEventListener("keydown", (event) => {
  const isTyping = event.target.matches?.("input:not([type=checkbox]), select");
  if (!section || hasDialog() || isTyping || event.repeat || event.altKey) return;
  const key = event.key.toLowerCase();
  if (!event.ctrlKey && !event.metaKey) {
    if (section.keys?.[key]) (event.preventDefault(), section.keys[key]());
  } else if (key === "z") {
    if (section.keys?.u) section.keys[event.shiftKey ? "r" : "u"]();
    else undoShown(event.shiftKey ? "Redo" : "Undo");
  }
});
start();
