#!/usr/bin/env python3
"""Copies the providers' names and their words for errors and stop reasons from the Rust sources to phrases.tsv.

They are facts about servers, which two verifiers must share. agree.py fails if the copy is out of date.
"""

import re
from pathlib import Path

HERE = Path(__file__).resolve().parent
CORE = HERE.parent / "crates" / "core" / "src"
WIRE = CORE / "wire"
COPY = HERE / "phrases.tsv"
HEADER = """# The words of rules version 2, which docs/format.md explains. phrases.py writes this file.
# A row is `error`, a kind and a regular expression; or `stop`, a kind and a stop reason; or `field` and a field's name;
# or `provider` and a provider's name.
"""


def snake_case(name: str) -> str:
    return re.sub("(?<=.)([A-Z])", r"_\1", name).lower()


def source_of(provider: str) -> str:
    return (WIRE / "providers" / f"{provider}.rs").read_text().partition("#[cfg(test)]")[0]


def current() -> str:
    """The text that phrases.tsv must have. Its errors are in the order in which they are tried."""
    index = source_of("mod")
    signs = re.findall(r"(?m)^    (\w+),$", index.partition("pub enum Sign {")[2].partition("\n}")[0])
    providers = re.findall(r'= "(\S+)" in (\w+)::', (CORE / "plan" / "provider.rs").read_text())
    source = "".join(source_of(file) for _, file in providers) + source_of("other")
    errors = re.findall(r'\(\s*Sign::(\w+),\s*r?"(.*)",?\s*\)', source)
    stops = re.findall(r'\("(\w+)", Stop::(\w+)\)', source)
    shared = "".join(file.read_text() for file in WIRE.glob("*.rs"))
    fields = re.findall(r'"(\w+)"', shared.partition("const ADJUSTABLE_FIELDS")[2].partition("];")[0].partition("=")[2])
    if not (errors and fields) or (len(errors), len(stops)) != (source.count("Sign::"), source.count("Stop::")):
        raise SystemExit("crates/core/src/wire spells some words in a way that verifier/phrases.py can't read.")
    rows = [("error", snake_case(sign), text) for sign, text in sorted(errors, key=lambda row: signs.index(row[0]))]
    rows += sorted({("stop", snake_case(kind), word) for word, kind in stops})
    lines = [*map("\t".join, rows), *(f"field\t{name}" for name in fields)]
    lines += [f"provider\t{name}" for name, _ in providers]
    return HEADER + "".join(f"{line}\n" for line in lines)


if __name__ == "__main__":
    COPY.write_text(current())
