// Shows the section that the address names, and hands it files, keys and news of changes.
// A section is { element, refresh, onEnter?, onFiles?, keys? }.
import { get, settings } from "./api.js";
import { decisionsSection } from "./decisions.js";
import { counted, fill } from "./dom.js";
import { gallerySection } from "./gallery.js";
import { historySection, trashSection } from "./history.js";
import { labelSection } from "./label.js";
import { currentPlace, linkTo } from "./links.js";
import { showError, pressShown } from "./notices.js";
import { reviewSection } from "./review.js";
import { askAbout, searchSection } from "./search.js";
import { failure } from "./states.js";
import { addFolders, droppedFiles, isInFolder } from "./uploads.js";

/** Each with the link of the header that it belongs to. */
const SECTIONS = new Map([
  ["search", [searchSection, "#search"]],
  [
    "gallery",
    [(query) => (query.has("label") ? labelSection(query.get("label")) : gallerySection()), "#gallery"],
  ],
  ["review", [reviewSection, "#review"]],
  ["decisions", [decisionsSection, "#review"]],
  ["history", [historySection, "#history"]],
  ["trash", [trashSection, "#history"]],
]);
const SECTIONS_KEPT = 20; // so that Back finds each as it was left
const main = document.querySelector("main");
const visited = new Map();
let section = null;
let lastQuestion = "#search";
let isStale = false;

function sectionAt(name, query) {
  const key = `${name}?${query}`;
  const found = visited.get(key) ?? SECTIONS.get(name)[0](query);
  visited.delete(key);
  visited.set(key, found);
  if (visited.size > SECTIONS_KEPT) visited.delete(visited.keys().next().value);
  return found;
}

function navigate() {
  const { name, query } = currentPlace();
  const known = SECTIONS.has(name) ? name : "search";
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = link.hash.split("?")[0] === SECTIONS.get(known)[1] ? "page" : null;
  if (section)
    Object.assign(section, {
      scrolled: scrollY,
      focused: main.contains(document.activeElement) && document.activeElement,
    });
  const isFirst = !section;
  section = sectionAt(known, query);
  // From another section, the header's link leads back to the last question, and from there to a new one.
  if (known === "search") lastQuestion = linkTo("search", query);
  document.querySelector("nav a").hash = known === "search" ? "#search" : lastQuestion;
  section.onEnter?.();
  fill(main, section.element);
  scrollTo(0, section.scrolled ?? 0);
  if (!isFirst) (section.focused || main).focus({ preventScroll: true });
  refresh();
}

/** It waits while a dialog is open, so that the control which opened that gets the focus back. */
async function refresh() {
  if ((isStale = hasDialog())) return;
  section.refresh();
  const facts = await get("v1/index").catch(() => null); // the section says what is wrong
  const holdings = facts && `${counted(facts.images, "photo")} · ${counted(facts.classes, "label")}`;
  fill(document.getElementById("holdings"), holdings);
}

async function start() {
  try {
    Object.assign(settings, await get("page/settings"));
  } catch (error) {
    return fill(main, failure(error, start));
  }
  document.getElementById("demonstration").hidden = !settings.demonstration;
  document.getElementById("read-only").hidden = !settings.read_only;
  navigate();
}

const hasDialog = () => document.querySelector("dialog:not(.signin)") !== null;

/** Folders fill the gallery. A section that takes no photos leaves them to the search. */
function receive(files) {
  if (!files.length || !section || document.querySelector("dialog")) return;
  if (files.some(isInFolder) && !settings.read_only) return addFolders(files);
  (section.onFiles ?? askAbout)(files);
}

history.scrollRestoration = "manual";
addEventListener("hashchange", () => section && navigate());
addEventListener("changed", refresh);
addEventListener("dialogclosed", () => isStale && refresh());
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
  if (!section || document.querySelector("dialog") || isTyping || event.repeat || event.altKey) return;
  const key = event.key.toLowerCase();
  if (!event.ctrlKey && !event.metaKey) {
    if (section.keys?.[key]) (event.preventDefault(), section.keys[key]());
  } else if (key === "z") {
    if (!pressShown(event.shiftKey ? "Redo" : "Undo")) section.keys?.[event.shiftKey ? "r" : "u"]?.();
  }
});
start();
