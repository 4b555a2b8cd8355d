// The form that takes a run, and the verifier as the source of the viewer's data.

import { useSource } from "../../report/src/view/assets/data.js";
import { byId, count, fill, h, prose } from "../../report/src/view/assets/dom.js";
import { beginAnew } from "../../report/src/view/assets/place.js";

/** WebAssembly has 4 GiB of memory, which must hold the files and all that is read from them. */
const MAX_RUN_BYTES = 2 ** 30;

/** @type {Chosen | null} */
let chosen = null;
/** It has the latest verification. @type {Worker | null} */
let worker = null;
/** Counts the verifications, so that the viewer forgets an earlier one. */
let checks = 0;
let isChecked = false;

const formField = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (byId(id));
const embedded = (/** @type {string} */ id) => atob(byId(id).textContent ?? "");
const showProblem = (/** @type {string} */ text) => fill(byId("problem"), prose(text));

/** The page's policy lets a worker start only from an address that this rule has passed. */
const workerRule = window.trustedTypes?.createPolicy("worker", { createScriptURL: (address) => address });

/** @param {string} text One character for each byte. */
function blobOf(text) {
  const bytes = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
  return new Blob([bytes], { type: "text/javascript" });
}

async function compileVerifier() {
  const unpacked = blobOf(embedded("verifier")).stream().pipeThrough(new DecompressionStream("gzip"));
  return WebAssembly.compile(await new Response(unpacked).arrayBuffer());
}
const verifier = compileVerifier();
const workerAddress = URL.createObjectURL(blobOf(embedded("worker")));

/** @param {Job | string} question A run to verify, or an address of the viewer's. @returns {Promise<string>} */
function askWorker(question) {
  return new Promise((resolve, reject) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = ({ data }) => ("error" in data ? reject(new Error(data.error)) : resolve(data.text));
    if (!worker) throw new Error("No run has been verified.");
    worker.onerror = () => reject(new Error("The verifier can't start in this browser."));
    worker.postMessage(question, [port2]);
  });
}

/** @param {Chosen} run */
function choose(run) {
  leaveRun();
  chosen = run;
  fill(byId("chosen"), [h("strong", {}, run.name), `: ${count(run.files.length, "file")}`]);
  showProblem("");
}

/** @param {DragEvent} event */
function takeDrop(event) {
  event.preventDefault();
  const items = [...(event.dataTransfer?.items ?? [])].filter((item) => item.kind === "file");
  leaveRun();
  const file = items.length === 1 ? items[0].getAsFile() : null;
  if (!file) return showProblem("Drop one pack.");
  // Chromium doesn't let a page that was opened from the disk read a dropped folder.
  if (items[0].webkitGetAsEntry()?.isDirectory)
    return showProblem("For a folder, use the button “Or choose a folder”.");
  choose({ name: file.name, files: [{ path: file.name, file }] });
}

/** Forgets the run, whose files may have changed since they were listed. A root that was used is that run's alone. */
function leaveRun() {
  if (isChecked) formField("root").value = "";
  showForm();
  chosen = null;
  fill(byId("chosen"), "Drop its pack anywhere on this page.");
}

/** What the verdict doesn't say about the key and the root. @param {string} name @param {string} keys @param {string} root @param {boolean | null} trusted */
function showGiven(name, keys, root, trusted) {
  const against = root.trim()
    ? "against the root that you gave"
    : "without a root, so compare its root with the paper's";
  const isOtherKey = keys.trim() !== "" && trusted === false;
  const warning =
    "The key that you gave did not seal this run. Don't use the fingerprint below: it comes from the run itself.";
  fill(byId("given"), [
    "Checked ",
    h("strong", {}, name),
    ` in this browser, ${against}. `,
    isOtherKey && h("strong", { id: "other-key" }, warning),
  ]);
}

function showForm() {
  isChecked = false;
  worker?.terminate();
  worker = null;
  formField("verify").disabled = false;
  fill(byId("verify"), "Verify");
  delete document.body.dataset.checked;
  document.title = "Check a run";
}

async function check() {
  showForm();
  showProblem("");
  const run = chosen;
  if (!run) throw new Error("Choose a pack or a folder first.");
  if (run.files.reduce((sum, { file }) => sum + file.size, 0) > MAX_RUN_BYTES) {
    throw new Error("The run is larger than this page's limit of 1 GiB. Use `audit verify`.");
  }
  formField("verify").disabled = true;
  fill(byId("verify"), "Verifying…");
  const mine = new Worker(workerRule?.createScriptURL(workerAddress) ?? workerAddress);
  worker = mine;
  const root = formField("root").value;
  const keys = formField("key").value;
  const notaries = formField("notary").value;
  const tsaRoots = [...(formField("tsa").files ?? [])];
  const now = `${new Date().toISOString().slice(0, 19).replace("T", " ")} UTC`;
  const module = await verifier;
  if (worker !== mine) return;
  await askWorker({ module, ...run, tsaRoots, keys, root, notaries, now });
  if (worker !== mine) return;
  const report = JSON.parse(await askWorker("report"));
  // The reader may have chosen another run meanwhile.
  if (worker !== mine) return;
  showGiven(run.name, keys, root, report.signer?.trusted ?? null);
  beginAnew();
  checks++;
  isChecked = true;
  location.hash = "#/verdict";
}

async function saveReport() {
  const href = URL.createObjectURL(new Blob([await askWorker("report")], { type: "application/json" }));
  h("a", { href, download: "verdict.json" }).click();
}

/** @param {Error} error */
function fail(error) {
  showForm();
  showProblem(`There is no verdict: ${error.message}`);
}

useSource({
  read: async (at) => JSON.parse(await askWorker(at)),
  status: () => ({ version: checks, outdated: !isChecked, checking: null, preview: null, live: false }),
  // The viewer appears only once it has drawn this verification, so an earlier verdict never shows beside a new run.
  onDrawn: ({ version, outdated }) => {
    if (isChecked && version === checks && !outdated) document.body.dataset.checked = "";
  },
});
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", takeDrop);
for (const id of ["pack", "folder"]) {
  formField(id).addEventListener("change", () => {
    const files = [...(formField(id).files ?? [])].map((file) => ({
      path: file.webkitRelativePath || file.name,
      file,
    }));
    if (files.length > 0) choose({ name: files[0].path.split("/")[0], files });
    formField(id).value = "";
  });
}
// A verification that is under way was begun with the earlier values.
for (const id of ["key", "root", "notary", "tsa"]) byId(id).addEventListener("input", showForm);
byId("check").addEventListener("submit", (event) => {
  event.preventDefault();
  check().catch(fail);
});
byId("save").addEventListener("click", () => saveReport().catch(fail));
byId("again").addEventListener("click", leaveRun);
