// Requests to the server. URLs are relative, so that a proxy may put the page under any path.

const TOKEN = "metric-learning token";
const BUSY_TRIES = 3;

export const setToken = (token) => sessionStorage.setItem(TOKEN, token);
export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** The name under which the server keeps this tab's pairs from other reviewers. */
export const reviewer = (sessionStorage.reviewer ??= crypto.getRandomValues(new Uint32Array(2)).join("-"));

/** What the server allows; filled in once, at the start. */
export const settings = {};

async function request(method, url, body, triesLeft = BUSY_TRIES) {
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {};
  const isJson = body && !(body instanceof FormData);
  if (isJson) headers["Content-Type"] = "application/json";
  let response;
  try {
    response = await fetch(url, { method, headers, body: isJson ? JSON.stringify(body) : body });
  } catch {
    throw new Error("The server cannot be reached. Check that it is running, and your connection.");
  }
  if (response.ok) return response;
  if (response.status === 503 && triesLeft > 1) {
    await new Promise((resolve) => setTimeout(resolve, 1000 * (response.headers.get("Retry-After") ?? 1)));
    return request(method, url, body, triesLeft - 1);
  }
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error ?? `The server answered with an error (${response.status}).`);
}

const withQuery = (path, query) => (query ? `${path}?${new URLSearchParams(query)}` : path);

export const get = async (path, query) => (await request("GET", withQuery(path, query))).json();
export const getBlob = async (path, query) => (await request("GET", withQuery(path, query))).blob();
export const post = async (path, body) => (await request("POST", path, body)).json();
export const patch = async (path, body) => (await request("PATCH", path, body)).json();

export async function upload(path, file, fields) {
  if (file.size > settings.max_upload_mb * 1e6) {
    throw new Error(`“${file.name}” is larger than the limit of ${settings.max_upload_mb} MB.`);
  }
  const form = new FormData();
  form.append("image", file);
  for (const [name, value] of Object.entries(fields)) if (value) form.append(name, value);
  return post(path, form);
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
