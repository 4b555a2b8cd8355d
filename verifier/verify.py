#!/usr/bin/env python3
"""A second verifier of sealrun's evidence. It follows docs/format.md, and shares no code with `audit`.

    python3 verifier/verify.py RUN --trust KEY_OR_FILE [--notary KEY_OR_FILE] [--json]

It judges integrity, signer, completeness, accounting and provenance of a run's folder or a disclosure. It exits with 0
if they hold, 1 if one fails, 3 if one is unproved, and 2 if the input can't be read. It needs Python 3.11 and
`cryptography`.

It knows rules versions 1 and 2. The part for version 1 was written from the specification alone. The part for version 2
was written together with its specification, with the Rust at hand, so a fault in those rules may be in both verifiers.
phrases.tsv, the providers' words for errors and stop reasons, is a copy of `audit`'s.

It leaves to `audit`:

- replay: that each request, tool call, decision and score follows from what came before, that the arms are balanced,
  and that models and code didn't drift. That goes for a run's sources too. So it computes no score, reads no answer
  out of a reply, and takes `extracted` and the `reason` of an `unexplained` ending as they are recorded;
- errata;
- that a preflight's `learned` is what its probes show;
- whether Ollama or llama.cpp dropped input, which excuses a reply that passed a limit;
- registration: the registration's blob is only hashed, and no timestamp or registry is read;
- an import's derivation: that its rows and events are what its originals give;
- a fork's `ignore` patterns, and that reused cells of one task and seed began with the same observation;
- whether `input_tokens` or `cost` left no room for work, which takes a request that was never sent; why an outside
  program's request was refused; the hash of its forwarded body (`sent`); whether it may reserve 2^21 of input or
  output; and how much input a fork's edits add to it;
- the shape of those parts of a plan that the five properties don't read, such as its analysis;
- packs, an expected root, revoked keys, and the lines of an `allowed_signers` that have options, which are not trusted
  here.
"""

import argparse
import json
import sys
from pathlib import Path

from checks.encoding import trusted
from checks.run import verify


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path, help="the run's folder")
    parser.add_argument("--trust", action="append", default=[], help="a public key, a fingerprint or a file of them")
    parser.add_argument("--notary", action="append", default=[], help="the same of a notary that must vouch")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    arguments = parser.parse_args()
    if arguments.run.is_file():
        parser.error(f"{arguments.run} is a file; `audit unpack` restores the folder of a pack")
    try:
        signers = {key for argument in arguments.trust for key in trusted(argument)}
        report = verify(arguments.run, signers, {key for argument in arguments.notary for key in trusted(argument)})
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    if arguments.json:
        print(json.dumps({"verdicts": report.verdicts(), "findings": report.findings, "root": report.root}, indent=2))
        return report.exit_code()
    for about, verdict in report.verdicts().items():
        print(f"{about:13} {verdict}")
    for finding in report.findings:
        # Escaped, since the evidence chooses its files' names and so could write to the terminal.
        print(ascii(f"{finding['code']}: {finding['file']}: {finding['message']}")[1:-1])
    print(f"{'root':13} {report.root or 'unknown'}")
    return report.exit_code()


if __name__ == "__main__":
    sys.exit(main())
