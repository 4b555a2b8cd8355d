// What snapshot.rs and watch.rs give at each address.

interface Status {
  version: number;
  outdated: boolean;
  checking: [number, number] | null;
  preview: { study: string; cells: string[][] } | null;
  live: boolean;
}

interface Source {
  read(at: string): Promise<unknown>;
  status(): Status;
  onDrawn(status: Status): void;
}

interface Finding {
  code: string;
  verdict: string;
  file: string;
  seq: number | null;
  message: string;
  expected: string | null;
  found: string | null;
  hint: string | null;
}

interface Headline {
  log: string;
  score: string;
  metric: string;
  claimed: number | null;
  recomputed: number | null;
  follows: boolean | null;
  usual?: number;
  counted: number;
  planned: number;
}

interface Audit {
  headlines: Headline[];
  findings: { code: string; log: string; message: string; cells: number }[];
}

interface Verdict {
  checked: string;
  trusted: boolean | null;
  errata: { code: string; description: string; extent: string; cells: number }[];
  study: string | null;
  overall: "holds" | "unproved" | "fails";
  sound: boolean;
  cells: number;
  scored: number;
  properties: { property: string; verdict: string; detail: string }[];
  findings: Finding[];
  more: number;
  stamps: { label: string; message: string }[];
  siblings: string[][];
  facts: [string, string][];
  audit: Audit | null;
}

interface Excerpt {
  finding: Finding;
  lines: [number, string][];
  cell: [string, number] | null;
}

type Field = string | number | boolean | null;

interface Grid {
  columns: string[];
  main: boolean[];
  scores: string[];
  transcripts: boolean;
  rows: Field[][];
}

interface Behind {
  title: string;
  rows: number[];
  columns: string[];
}

interface Step {
  seq: number;
  numbered: boolean;
  kind: string;
  heading: string;
  text: string;
  used: number[];
  mark: "judge" | "intervention" | "user" | "summary" | "inherited" | "injected" | null;
  images: string[];
}

/** How a step is shown. Its key names it within the run. */
interface Card {
  flags?: Flag[];
  key: string;
  href?: string;
  phrase?: string;
  isWanted?: boolean;
}

/** A step among those of several cells. */
interface Placed {
  step: Step;
  isOpening: boolean;
  href?: string;
}

/** One step or none for each cell. */
type Row = (Placed | null)[];

interface Meter {
  name: string;
  used: number;
  limit: number | null;
}

interface Attempt {
  number: number;
  rescores: boolean;
  steps: Step[];
  meters: Meter[];
  earlier: { title: string; steps: Step[]; meters: Meter[] }[];
}

interface Transcript {
  cell: string;
  title: string;
  status: string;
  opening: Step[];
  attempts: Attempt[];
  target: string;
  errata: string[];
  flags: Flag[];
}

interface Flag {
  check: string;
  source?: string;
  attempt: number;
  seq: number;
  effect: string | null;
  message: string;
  evidence: string;
}

interface Sheet {
  key: string;
  title: string;
  header: string[];
  /** Each field's text, and for a number the index of its cells. */
  rows: [string, number | null][][];
  note: string;
  warnings: string[];
}

interface Analysis {
  refusals: { code: string; message: string; hint: string }[];
  results?: {
    extent: string;
    claims: string | null;
    sheets: Sheet[];
    figures: { title: string; svg: string }[];
    curves: string[];
    warnings: string[];
    stamps: string[];
  };
}

type Child = Node | string | null | false | undefined | Child[];

interface Rater {
  name: string;
  kind: string;
}

/** A cell as a rater is shown it. */
interface BlindCell {
  question: string;
  instructions: string | null;
  choices: [word: string, label: number][];
  range: [number, number] | null;
  parts: Pick<Step, "kind" | "heading" | "text" | "images">[];
}
