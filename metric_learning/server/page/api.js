// Requests to the server. URLs are relative, so that a proxy may put the page under any path.
import { sleep } from "./dom.js";
import { askToken, token } from "./signin.js";

const TRIES = 3;
const SLOW_MS = 10_000;
const PATIENCE_MS = 120_000;
const SLOWEST_BYTES_A_MS = 20;

const randomName = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** The name under which the server knows this tab's pairs and decisions. */
export const reviewer = (sessionStorage.reviewer ??= randomName());

/** What the server allows; filled in once, at the start. */
export const settings = {};

const slowRequests = new Set();
const tellSlowness = () => dispatchEvent(new CustomEvent("slow", { detail: slowRequests.size > 0 }));

/** One try. Resolves to the response and its body, or to no response. */
async function attempt(url, init) {
  const files = init.body instanceof FormData ? init.body.getAll("image") : [];
  const sending = files.reduce((bytes, file) => bytes + file.size, 0) / SLOWEST_BYTES_A_MS;
  const stopper = new AbortController();
  const timers = [
    setTimeout(() => (slowRequests.add(stopper), tellSlowness()), SLOW_MS),
    setTimeout(() => stopper.abort(), PATIENCE_MS + sending),
  ];
  try {
    const response = await fetch(url, { ...init, signal: stopper.signal });
    const isJson = response.headers.get("Content-Type") === "application/json";
    return { response, content: await (isJson ? response.json() : response.blob()) };
  } catch {
    if (!stopper.signal.aborted) return {};
    throw new Error(
      "The server did not answer in time. If you were changing something, History shows whether it was done.",
    );
  } finally {
    timers.forEach(clearTimeout);
    if (slowRequests.delete(stopper)) tellSlowness();
  }
}

/** Its key makes a change take effect once, however often it is sent. */
async function request(method, url, given) {
  const headers = method === "GET" ? {} : { "Idempotency-Key": randomName() };
  const isJson = given && !(given instanceof FormData);
  if (isJson) headers["Content-Type"] = "application/json";
  for (let tries = 1; ; tries += 1) {
    const sent = token();
    if (sent) headers.Authorization = `Bearer ${sent}`;
    const { response, content } = await attempt(url, {
      method,
      headers,
      body: isJson ? JSON.stringify(given) : given,
    });
    if (response?.ok) return { response, content };
    if (response?.status === 401) await askToken(sent);
    else if ((!response || response.status === 503) && tries < TRIES) await sleep(response ? 1000 : 200);
    else if (!response)
      throw new Error("The server cannot be reached. Check your connection, and that it is running.");
    else
      throw Object.assign(
        new Error(plain(content.error ?? "") || `The server refused this (error ${response.status}).`),
        { status: response.status },
      );
  }
}

/** Without the sentences that are meant for someone at a command line. */
export function plain(message) {
  const sentences = message.match(/(?:"[^"]*"|[^.]|\.(?=\S))+\.?/g) ?? [];
  const isAdvice = (sentence) => /`|(^|\s)--[a-z]|out of the data/.test(sentence.replace(/"[^"]*"/g, ""));
  const text = sentences
    .filter((sentence) => !isAdvice(sentence))
    .join("")
    .trim();
  return text.charAt(0).toUpperCase() + text.slice(1);
}

async function contentOf(method, url, body) {
  const { content } = await request(method, url, body);
  if (!(content instanceof Blob)) dispatchEvent(new Event("answered"));
  return content;
}

/** Resolves to JSON, or else to a blob. */
export const get = (path, query) => contentOf("GET", query ? `${path}?${new URLSearchParams(query)}` : path);
export const post = (path, body) => contentOf("POST", path, body);
export const patch = (path, body) => contentOf("PATCH", path, body);

/** A field that is null is left out. `boxes` become as many fields named box. */
function formOf(files, { boxes = [], ...fields } = {}) {
  const form = new FormData();
  for (const file of files) {
    if (file.size > settings.max_upload_mb * 1e6) {
      throw Object.assign(
        new Error(`"${file.name}" is larger than the limit of ${settings.max_upload_mb} MB.`),
        { status: 413 },
      );
    }
    form.append("image", file, file.name);
  }
  for (const [name, value] of [...Object.entries(fields), ...boxes.map((box) => ["box", box])]) {
    if (value != null) form.append(name, value);
  }
  return form;
}

export const upload = async (path, files, fields) => post(path, formOf(files, fields));

/** The server's upright picture of a file, and the size in which the server counts its boxes. */
export async function preview(file) {
  const { response, content } = await request("POST", "page/preview", formOf([file]));
  return { blob: content, size: response.headers.get("Upright-Size").split(",").map(Number) };
}

export async function allRecords(label) {
  const records = [];
  const limit = 10000;
  for (;;) {
    const page = await get("v1/images", { label, limit, after: records.at(-1)?.id ?? 0 });
    records.push(...page);
    if (page.length < limit) return records;
  }
}
