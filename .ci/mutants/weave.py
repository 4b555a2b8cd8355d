"""Puts all of cargo-mutants' mutants into one copy of the source, each behind a switch, so that one build serves.

A mutant is the same text as cargo-mutants would write. It is on if the variable MUTANTS has a 1 at its number.
"""

import json
import subprocess
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tree_sitter_rust
from tree_sitter import Language, Node, Parser

CRATES = ("core", "stats", "store")
FILES = (
    "crates/core/src/{journal,ledger,episode,verify,score,wire}/**",
    "crates/stats/src/**",
    "crates/store/src/{device.rs,disk.rs,files.rs,lease.rs,writer.rs,keys/**,secrets/**}",
)
PACKAGES = [word for name in CRATES for word in ("--package", f"sealrun-{name}")]
OPERATORS = ("binary_expression", "unary_expression", "compound_assignment_expr")
SWITCH = """
fn mutant(n: usize) -> bool {
    use std::{env::var, fs::File, io::Write, sync::{LazyLock, atomic::{AtomicBool, Ordering}}};
    static ON: LazyLock<Option<Vec<u8>>> = LazyLock::new(|| var("MUTANTS").ok().map(String::into_bytes));
    static REACHED: [AtomicBool; 19999] = [const { AtomicBool::new(false) }; 19999];
    if ON.is_none() && !REACHED[n].swap(true, Ordering::Relaxed) && let Ok(path) = var("MUTANTS_REACHED") {
        let _ = File::options().append(true).open(path).and_then(|mut it| it.write_all(format!("{n}\\n").as_bytes()));
    }
    ON.as_ref().is_some_and(|on| on[n] == b'1')
}
"""


@dataclass
class Mutant:
    number: int
    name: str  # Without a line, so that it outlasts other edits.
    file: str
    line: int
    function: str
    genre: str
    start: int
    end: int
    replacement: bytes


def listed(tree: Path) -> list[Mutant]:
    command = ["cargo", "mutants", "--list", "--json", "--no-shuffle", *PACKAGES, *(f"--file={it}" for it in FILES)]
    mutants: list[Mutant] = []
    times: Counter[str] = Counter()
    for found in json.loads(subprocess.run(command, cwd=tree, check=True, stdout=subprocess.PIPE).stdout):
        file, lines = found["file"], (tree / found["file"]).read_text().split("\n")
        start, end = (
            len("\n".join([*lines[: at["line"] - 1], lines[at["line"] - 1][: at["column"] - 1]]).encode())
            for at in (found["span"]["start"], found["span"]["end"])
        )
        crate, _, path = file.removeprefix("crates/").partition("/src/")
        name = f"{'stats/' if crate == 'stats' else ''}{path}: {' '.join(found['name'].split(': ', 1)[1].split())}"
        times[name] += 1
        name += f" #{times[name]}" if times[name] > 1 else ""
        line, function = found["span"]["start"]["line"], (found["function"] or {}).get("function_name", "")
        replacement = found["replacement"].encode()
        mutants.append(Mutant(len(mutants), name, file, line, function, found["genre"], start, end, replacement))
    return mutants


def site(root: Node, mutant: Mutant) -> Node:
    """The node that is written once more with the mutant in it."""
    node = root.descendant_for_byte_range(mutant.start, mutant.end)
    kinds = {"MatchArm": ("match_expression",), "StructField": ("struct_expression",), "FnValue": ("function_item",)}
    assert node
    if mutant.genre == "MatchArmGuard":
        return node
    while node and node.type not in kinds.get(mutant.genre, (*OPERATORS, "let_chain")):
        node = node.parent
    assert node, mutant.name
    # Another operator may bind otherwise, so the whole chain is one site.
    while node.type in OPERATORS and node.parent and node.parent.type in OPERATORS:
        node = node.parent
    return node.child_by_field_name("body") or node if mutant.genre == "FnValue" else node


class Weaver:
    """One file with its mutants. `places` has the range of each one's own text."""

    def __init__(self, text: bytes, mutants: list[Mutant]) -> None:
        root = Parser(Language(tree_sitter_rust.language())).parse(text).root_node
        self.text, self.out = text, bytearray()
        self.places: list[tuple[range, Mutant]] = []
        self.sites: dict[int, list[Mutant]] = defaultdict(list)
        for mutant in mutants:
            self.sites[site(root, mutant).id].append(mutant)
        self.write(root)

    def plain(self, node: Node) -> None:
        at = node.start_byte
        for child in node.children:
            self.out += self.text[at : child.start_byte]
            self.write(child)
            at = child.end_byte
        self.out += self.text[at : node.end_byte]

    def put(self, mutant: Mutant, form: bytes, text: bytes = b"") -> None:
        start = len(self.out)
        self.out += form.replace(b"ON", b"crate::mutant(%d)" % mutant.number).replace(b"TEXT", text)
        self.places.append((range(start, len(self.out)), mutant))

    def write(self, node: Node) -> None:
        mutants = self.sites.get(node.id, [])
        returned = node.parent.child_by_field_name("return_type") if mutants and node.parent else None
        if not mutants:
            self.plain(node)
        elif mutants[0].genre == "FnValue" and returned and self.text.startswith(b"impl ", returned.start_byte):
            self.out += b"{ (true%s).then(|| " % b"".join(b" && !crate::mutant(%d)" % it.number for it in mutants)
            self.plain(node)
            self.out += b").into_iter().flatten()"
            for mutant in mutants:
                self.put(mutant, b".chain(ON.then(|| TEXT).into_iter().flatten())", mutant.replacement)
            self.out += b"}"
        elif mutants[0].genre == "FnValue":
            self.out += b"{"
            for mutant in mutants:
                self.put(mutant, b"if ON { return TEXT; }", mutant.replacement)
            self.plain(node)
            self.out += b"}"
        else:
            # A `match` may be a statement, which can't be in parentheses.
            opening, closing = (b"{", b"}") if node.type == "match_expression" else (b"(", b")")
            self.out += opening
            for it in mutants:
                changed = self.text[node.start_byte : it.start] + it.replacement + self.text[it.end : node.end_byte]
                self.put(it, b"if ON { TEXT } else ", changed.replace(b"{ ,", b"{"))
            self.out += b"{"
            self.plain(node)
            self.out += b"}" + closing


def spans(message: dict[str, Any]) -> list[dict[str, Any]]:
    """The places that a compiler's message names, the main ones first, and each macro by its use."""
    found = sorted(message["spans"], key=lambda span: not span["is_primary"])
    for n in range(len(found)):
        while found[n]["expansion"]:
            found[n] = found[n]["expansion"]["span"]
    return found


def weave(source: Path, tree: Path, mutants: list[Mutant], unviable: set[str]) -> None:
    """Writes `tree` until it compiles, and adds the mutants that don't to `unviable`."""
    libs = {f"crates/{name}/src/lib.rs" for name in CRATES}
    while True:
        places = {}
        for file in {mutant.file for mutant in mutants} | libs:
            own = [it for it in mutants if it.file == file and it.name not in unviable]
            weaver = Weaver((source / file).read_bytes(), own)
            (tree / file).write_bytes(weaver.out + (SWITCH.encode() if file in libs else b""))
            places[file] = weaver.places
        checked = subprocess.run(
            ["cargo", "check", "-q", "--lib", *PACKAGES, "--message-format=json"], cwd=tree, capture_output=True
        )
        if checked.returncode == 0:
            return
        before, unexplained = len(unviable), [checked.stderr.decode()]
        for line in checked.stdout.splitlines():
            if (message := json.loads(line).get("message")) and message["level"] == "error":
                guilty = [
                    mutant.name
                    for span in spans(message)
                    for place, mutant in places.get(span["file_name"], [])
                    if span["byte_start"] in place
                ]
                unviable.update(guilty[:1])
                unexplained += [] if guilty else [message["rendered"][:1500]]
        if len(unviable) == before:
            raise SystemExit("\n".join(unexplained))
