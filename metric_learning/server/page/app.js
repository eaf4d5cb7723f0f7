// Shows the section that the address names, and hands it files, keys and news of changes.
// A section is { element, refresh?, onFiles?, keys? }.
import { get, settings } from "./api.js";
import { counted, fill } from "./dom.js";
import { gallerySection } from "./gallery.js";
import { labelSection } from "./label.js";
import { currentPlace } from "./links.js";
import { undoLast } from "./notices.js";
import { reviewSection } from "./review.js";
import { searchSection } from "./search.js";
import { signinSection } from "./signin.js";
import { failure } from "./states.js";

const SECTIONS = new Map([
  ["search", searchSection],
  ["gallery", (label) => (label === null ? gallerySection() : labelSection(label))],
  ["review", reviewSection],
]);
const main = document.querySelector("main");
let section = {};
let state = "starting"; // then "open", or "locked" until a token is given

function show(next) {
  section = next;
  fill(main, section.element);
}

function navigate() {
  if (state !== "open") return;
  const { name, label } = currentPlace();
  const known = SECTIONS.has(name) ? name : "search";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${known}` ? "page" : null;
  show(SECTIONS.get(known)(label));
  scrollTo(0, 0);
  showHoldings();
}

async function showHoldings() {
  const facts = await get("v1/index").catch(() => null); // the section says what is wrong
  const holdings = facts && `${counted(facts.images, "photo")} · ${counted(facts.classes, "label")}`;
  fill(document.getElementById("holdings"), holdings, facts && settings.read_only && " · read-only");
}

async function start() {
  state = "starting";
  try {
    Object.assign(settings, await get("page/settings"));
    state = "open";
    navigate();
  } catch (error) {
    if (state !== "locked") show({ element: failure(error, start) });
  }
}

const isBusy = (event) => document.querySelector("dialog") || event.target.matches?.("input:not([type=checkbox])");

/** A section that takes no photos leaves them to the search. */
function receive(event, files) {
  if (!files.length) return;
  event.preventDefault();
  if (state !== "open" || document.querySelector("dialog")) return;
  if (!section.onFiles) location.hash = "#search";
  (section.onFiles ?? searchSection().onFiles)([...files]);
}

addEventListener("hashchange", () => (navigate(), main.focus({ preventScroll: true })));
addEventListener("changed", () => (section.refresh?.(), showHoldings()));
addEventListener("unauthorized", () => {
  if (state !== "locked") show(signinSection(start));
  state = "locked";
});
addEventListener("paste", (event) => receive(event, event.clipboardData.files));
addEventListener("dragover", (event) => (event.preventDefault(), document.body.classList.add("dropping")));
addEventListener("dragleave", () => document.body.classList.remove("dropping"));
addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dropping");
  receive(event, event.dataTransfer.files);
});
addEventListener("keydown", (event) => {
  if (isBusy(event) || event.repeat || event.altKey) return;
  const key = event.key.toLowerCase();
  if (!event.ctrlKey && !event.metaKey) section.keys?.[key]?.();
  else if (key === "z" && !event.shiftKey) undoLast();
});
start();
