// What check.js and worker.js tell each other, and what src/lib.rs offers.

interface Chosen {
  name: string;
  files: { path: string; file: File }[];
}

interface Job extends Chosen {
  module: WebAssembly.Module;
  tsaRoots: File[];
  keys: string;
  root: string;
  notaries: string;
  now: string;
}

interface Given {
  add_file(path: string, bytes: Uint8Array): void;
  add_tsa_roots(name: string, bytes: Uint8Array): void;
  verify(name: string, keys: string, root: string, notaries: string, now: string): Verified;
}

interface Verified {
  get(address: string): Uint8Array;
}

declare const wasm_bindgen: {
  (options: { module_or_path: WebAssembly.Module }): Promise<unknown>;
  Given: new () => Given;
};

// TypeScript's library for pages lacks these.
declare class FileReaderSync {
  readAsArrayBuffer(blob: Blob): ArrayBuffer;
}

interface Window {
  trustedTypes?: {
    createPolicy(
      name: string,
      rules: { createScriptURL(address: string): string },
    ): { createScriptURL(address: string): string };
  };
}
