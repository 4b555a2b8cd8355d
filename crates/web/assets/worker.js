// Runs the verifier away from the page, which stays responsive. wasm-bindgen's script stands before this one.

/* global FileReaderSync, wasm_bindgen */

/** @type {Verified | undefined} */
let verified;

/** @param {Job} job */
async function verify({ module, name, files, tsaRoots, keys, root, notaries, now }) {
  await wasm_bindgen({ module_or_path: module });
  const given = new wasm_bindgen.Given();
  const reader = new FileReaderSync();
  const bytes = (/** @type {File} */ file) => {
    try {
      return new Uint8Array(reader.readAsArrayBuffer(file));
    } catch (cause) {
      throw new Error(`${file.name} can't be read. If it has changed since you chose it, choose it again.`, { cause });
    }
  };
  for (const file of tsaRoots) given.add_tsa_roots(file.name, bytes(file));
  for (const { path, file } of files) given.add_file(path, bytes(file));
  verified = given.verify(name, keys, root, notaries, now);
}

/** @param {Job | string} question */
async function answer(question) {
  if (typeof question !== "string") return verify(question);
  if (!verified) throw new Error("The check has stopped. Verify the run again.");
  return new TextDecoder().decode(verified.get(question));
}

addEventListener("message", ({ data, ports: [port] }) =>
  answer(data).then(
    (text) => port.postMessage({ text }),
    (error) => {
      // After a trap, the verifier's memory may be in any state.
      const isTrap = error instanceof WebAssembly.RuntimeError || error instanceof RangeError;
      if (isTrap) verified = undefined;
      const trapped = `The verifier stopped (${error.message}). The run may be too large for a browser; use \`audit\`.`;
      port.postMessage({ error: isTrap ? trapped : String(error.message) });
    },
  ),
);
