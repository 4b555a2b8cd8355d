// The data at each address: from the page itself if it carries any, from a verifier in the page, or from the server.

import { allSteps, mentions } from "./phrase.js";

export const isCarried = document.getElementById("data:verdict") !== null;

/** @type {Map<string, Promise<unknown>>} */
const loaded = new Map();

/** The verifier in the page, if the page has one. @type {Source | null} */
let source = null;

/** @param {Source} given */
export function useSource(given) {
  source = given;
}

/** Called when a screen has been drawn for this status. @param {Status | null} status */
export function noteDrawn(status) {
  if (status) source?.onDrawn(status);
}

/** @param {string} at @returns {Promise<unknown>} */
async function read(at) {
  if (source) return source.read(at);
  if (isCarried) {
    const text = document.getElementById(`data:${at}`)?.textContent;
    if (!text) throw new Error("The run has no such thing.");
    return JSON.parse(text);
  }
  const token = new URLSearchParams(location.search).get("token") ?? "";
  const response = await fetch(`data?${new URLSearchParams({ token, at })}`);
  const found = await response.json();
  if (!response.ok) throw new Error(found.error);
  return found;
}

/** @template T @param {string} at @returns {Promise<T>} */
export function load(at) {
  // Transcripts are many and may be large, so only the latest are kept.
  const kept = [...loaded.keys()].filter((key) => key.startsWith("cell/"));
  if (kept.length > 16) loaded.delete(kept[0]);
  const found = loaded.get(at) ?? read(at);
  loaded.set(at, found);
  found.catch(() => loaded.delete(at));
  return /** @type {Promise<T>} */ (found);
}

/** Called when the run has been verified anew. */
export function forget() {
  loaded.clear();
}

/** The server looks at every file before it answers a page that `isNew`. @param {boolean} isNew @returns {Promise<Status>} */
export async function readStatus(isNew) {
  if (source) return source.status();
  if (isCarried) return { version: 1, outdated: false, checking: null, preview: null, live: false };
  return /** @type {Status} */ (await read(isNew ? "status/new" : "status"));
}

/** The rows whose transcripts hold a phrase. @param {Grid} grid @param {string} phrase @returns {Promise<number[]>} */
export async function search(grid, phrase) {
  if (!isCarried) return load(`search/${phrase}`);
  const rows = [];
  for (const [n, [id]] of grid.rows.entries()) {
    const found = /** @type {Transcript} */ (await read(`cell/${id}`));
    if ([found.opening, ...found.attempts.map(allSteps)].flat().some((step) => mentions(step, phrase))) rows.push(n);
  }
  return rows;
}
