// Requests to the server. URLs are relative, so that a proxy may put the page under any path.
import { h, randomName, sleep } from "./dom.js";
import { askToken, token } from "./signin.js";

const TRIES = 3;
const SLOW_MS = 10_000;
const PATIENCE_MS = 120_000;
const SLOWEST_BYTES_A_MS = 20;

/** The name under which the server knows this browser's pairs and decisions. */
export const reviewer = (localStorage.reviewer ??= randomName());

/** What the server allows; filled in once, at the start. */
export const settings = {};

const slowRequests = new Set();
const tellSlowness = () => dispatchEvent(new CustomEvent("slow", { detail: slowRequests.size > 0 }));

/** `facts` are the status and what the server's error holds, such as its `code`. */
const refusal = (message, facts) =>
  Object.assign(new Error(message.replace(/^./, (first) => first.toUpperCase())), facts);

/** A browser reports a file that is gone as it does a server that is gone. */
async function requireReadable(file) {
  await file.arrayBuffer().catch(() => {
    throw refusal(`"${file.name}" was moved or changed after you chose it. Choose it again.`, {
      status: 400,
    });
  });
}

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
    for (const file of files) await requireReadable(file);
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
      throw refusal(content.error ?? `The server refused this (error ${response.status}).`, {
        ...content,
        status: response.status,
      });
  }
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

/** A field that is null is left out, and a list becomes as many fields. */
function formOf(files, fields = {}) {
  const form = new FormData();
  for (const file of files) {
    if (file.size > settings.max_upload_mb * 1e6)
      throw refusal(`"${file.name}" is larger than the limit of ${settings.max_upload_mb} MB.`, {
        status: 413,
      });
    form.append("image", file, file.name);
  }
  for (const [name, values] of Object.entries(fields))
    for (const value of [values ?? []].flat()) form.append(name, value);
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

/** The browser itself fetches it, so that a gallery of any size goes straight to the disk. */
export async function download(path) {
  h("a", { href: `${path}?${new URLSearchParams(await get("page/download_pass"))}`, download: "" }).click();
}
