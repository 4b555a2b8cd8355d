#!/usr/bin/env python3
"""Checks that `audit verify` and verify.py agree, on stored evidence, on new runs, and on seeded mutations of both.

    python3 verifier/agree.py AUDIT_BINARY [--mutations N] [--seed S] [--samples FOLDER]

The stored evidence is vectors/ and journals/. samples.py makes the new runs, which have the current rules. Neither
verifier may find a fault in one of those, and together they must have every kind of event in schemas/.

They agree if they give the same verdict on each of integrity, signer, completeness, accounting and provenance, and the
same evidence root where both give one. A run that is signed again without a change must keep its verdicts in both.
A crash is a disagreement. These are the only exceptions, and each is counted:

after a shared failure
    Both fail the same property. They stop at different places, so that one fails another property which the other
    leaves unproved. Neither says of such a property that it holds.
replay
    `audit` found a replay or score mismatch, or drift, and stopped following that episode. So it leaves
    completeness, accounting or provenance unproved, where verify.py reads on and has a verdict.
derivation
    `audit` fails an import's integrity with `import_mismatch` alone. verify.py doesn't read the originals.
"""

from __future__ import annotations

import argparse
import base64
import hashlib
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

sys.dont_write_bytecode = True
import phrases  # noqa: E402
import samples  # noqa: E402
from checks.encoding import lenient, sha, trusted  # noqa: E402
from checks.findings import BOOKS, PROPERTIES, Report  # noqa: E402
from checks.history import journal_name  # noqa: E402
from checks.journals import merkle_root, read_line  # noqa: E402
from checks.run import verify  # noqa: E402
from checks.shapes import CHOICES, EPISODE_EVENTS, RUN_EVENTS, SAMPLE_EVENTS  # noqa: E402

Json = dict[str, Any]
Files = dict[str, bytes]

REPO = Path(__file__).resolve().parent.parent
VECTORS, JOURNALS, NEWER_JOURNALS = REPO / "vectors", REPO / "journals" / "v1", REPO / "journals" / "v2"
TRUST = [VECTORS / "signer.pub", JOURNALS.parent / "signer.pub"]
KEY = Ed25519PrivateKey.from_private_bytes(b"\1" * 32)
NOTARY = Ed25519PrivateKey.from_private_bytes(samples.NOTARY_SEED)
PUBLIC = KEY.public_key().public_bytes_raw()

# ---- Mutations without the key. Each changes the files, and says how.


def some_lines(files: Files, rng: random.Random) -> tuple[str, list[bytes], int]:
    name = rng.choice([name for name in sorted(files) if files[name]])
    lines = files[name].splitlines(keepends=True)
    return name, lines, rng.randrange(len(lines))


def flip_bit(files: Files, rng: random.Random) -> str:
    name = some_lines(files, rng)[0]
    data, place, bit = bytearray(files[name]), rng.randrange(len(files[name])), rng.randrange(8)
    data[place] ^= 1 << bit
    files[name] = bytes(data)
    return f"flip bit {bit} of byte {place} of {name}"


def rearrange(items: list[Any], place: int, others: range, rng: random.Random) -> str:
    how, other = rng.choice(("drop", "repeat", "move", "swap")), rng.choice(others)
    if how == "drop":
        del items[place]
    elif how == "repeat":
        items.insert(place, items[place])
    elif how == "move":
        items.insert(other, items.pop(place))
    else:
        items[place], items[other] = items[other], items[place]
    return f"{how} line {place}" + (f" ({other})" if how in ("move", "swap") else "")


def rearrange_lines(files: Files, rng: random.Random) -> str:
    name, lines, place = some_lines(files, rng)
    how = rearrange(lines, place, range(len(lines)), rng)
    files[name] = b"".join(lines)
    return f"{how} of {name}"


def cut(files: Files, rng: random.Random) -> str:
    name, lines, place = some_lines(files, rng)
    files[name] = b"".join(lines[:place]) + lines[place][: rng.choice((0, rng.randrange(len(lines[place]))))]
    return f"cut {name} to {len(files[name])} bytes"


def append(files: Files, rng: random.Random) -> str:
    name, tail = rng.choice(sorted(files)), rng.choice((b"\n", b"x", b"{}\n", b"\0\0\0"))
    files[name] += tail
    return f"append {tail!r} to {name}"


def remove_file(files: Files, rng: random.Random) -> str:
    name = rng.choice(sorted(files))
    del files[name]
    return f"remove {name}"


def add_file(files: Files, rng: random.Random) -> str:
    copied = rng.choice(sorted(files))
    names = ["notes", "withheld", "disclosure.json", ".DS_Store", "sources/x/y", "episodes/00/0000000000000000.1.jsonl"]
    names += ["Desktop.ini", "blobs/._a", "._a/b", "@eaDir/a", "checkpoint:Zone.Identifier"]
    name = rng.choice([*names, f"blobs/{sha(files[copied])}", copied + ".partial", copied + "2"])
    files[name] = files[copied]
    return f"copy {copied} to {name}"


def swap_files(files: Files, rng: random.Random) -> str:
    one, other = rng.sample(sorted(files), 2)
    files[one], files[other] = files[other], files[one]
    return f"swap {one} and {other}"


KEYLESS = [flip_bit] * 3 + [rearrange_lines] * 2 + [cut, append, remove_file, add_file, swap_files]

# ---- Mutations with the key. Each changes a journal's events, and says how.


def compact(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def sign(text: str, prefix: bytes = b"") -> str:
    return base64.b64encode(prefix + KEY.sign(text.encode())).decode()


def seal(events: list[Json]) -> list[bytes]:
    lines: list[bytes] = []
    for seq, event in enumerate(events):
        prev, data = sha(lines[-1]) if lines else "0" * 64, event["data"]
        if event["kind"] == "seal":
            first = sha(lines[0]) if lines else prev
            data = {"sig": sign(f"sealrun seal v1\n{first}\n{seq}\n{prev}\n{event['at']}\n")}
        elif "key" in data:
            data = data | {"key": PUBLIC.hex()}
        lines.append(compact(event | {"seq": seq, "prev": prev, "data": data}))
    return lines


def sign_again(files: Files, target: str, edit: Callable[[list[Json]], str]) -> str:
    """Edits the journal `target`, and mends the chains, the heads, the checkpoint and the note on withheld targets."""
    run = [json.loads(line) for line in files["run.jsonl"].splitlines()]
    run_id, how = run[0]["data"]["run"], ""
    for name in [name for name in files if name.startswith("episodes/")]:
        events = [json.loads(line) for line in files[name].splitlines()]
        how += edit(events) if name == target else ""
        lines = seal(events)
        files[name] = b"".join(line + b"\n" for line in lines)
        # An event keeps its old `seq` until it is written, so a head stays with its seal.
        places = {event["seq"]: place for place, event in enumerate(events)}
        for data in (event["data"] for event in run):
            if "head" in data and journal_name(data["cell"], data["attempt"]) == name:
                place = places[data["lines"] - 1]
                data.update(lines=place + 1, head=sha(lines[place]))
    how += edit(run) if target == "run.jsonl" else ""
    lines = seal(run)
    files["run.jsonl"] = b"".join(line + b"\n" for line in lines)
    root, origin = merkle_root([read_line(line) for line in lines]), f"sealrun/{run_id}"
    note = f"{origin}\n{len(lines)}\n{base64.b64encode(root).decode()}\n"
    key_id = hashlib.sha256(origin.encode() + b"\n\1" + PUBLIC).digest()[:4]
    files["checkpoint"] = f"{note}\n— {origin} {sign(note, key_id)}\n".encode()
    if "notary" in files:
        # The notary closes a run at whatever root its author tells it.
        closing = json.loads(files["notary"].partition(b" ")[2])
        closing["closed"]["root"], closing["opened"]["opening"]["key"] = root.hex(), PUBLIC.hex()
        signature = base64.b64encode(NOTARY.sign(b"sealrun closing v1\n" + compact(closing)))
        files["notary"] = signature + b" " + compact(closing) + b"\n"
    if "withheld" in files:
        note = f"sealrun withheld v1\n{run_id}\n{root.hex()}\n"
        files["withheld"] = f"{note}{sign(note)}\n".encode()
    return how


WORDS = [CHOICES[name].split("|") for name in ("Status", "Settlement", "Denial", "End", "Pause", "Rejection")]
WORDS += [["work", "report", "intervention", "judge"], ["whole", "not_sent", "lost", "hung_up", "crashed"]]
WORDS += [["executed", "observed", "imported"], ["tokens", "tool_calls", "model_calls", "input_tokens", "cost"]]
WORDS += [CHOICES[name].split("|") for name in ("Meaning", "Provider")]
WORD_FIELDS = ("status", "settlement", "reason", "end", "phase", "origin", "limit", "provider")
# What an event leaves out when it is false or null, with another value.
OPTIONAL: dict[str, Json] = {
    "episode_started": {"rescores": True, "meanings": {"moon": "refused"}},
    "attempt_ended": {"no_answer": True},
    "request_started": {"role": "customer"},
    "request_finished": {"resent": True},
    "scored": {"extracted": {"answer": None}},
}
COUNT_IN_REPLY = re.compile(r'(?<=_tokens":)\d+')


def other_number(number: float, rng: random.Random) -> float:
    return rng.choice([n for n in (0, number - 1, number + 1, number * 2, number + 1000, 503) if n != number])


def changes(parent: Any, path: str, rng: random.Random) -> Iterator[tuple[Any, Any, str, Any]]:
    """For each number, status, boolean and stored reply: what holds it, its key, its path and another value."""
    for key, value in parent.items() if isinstance(parent, dict) else enumerate(parent):
        where = f"{path}.{key}"
        if isinstance(value, dict | list):
            yield from changes(value, where, rng)
        elif isinstance(value, bool):
            yield parent, key, where, not value
        elif isinstance(value, int | float):
            yield parent, key, where, other_number(value, rng)
        elif (key in WORD_FIELDS or path.endswith(".meanings")) and (
            choices := [words for words in WORDS if value in words]
        ):
            yield parent, key, where, rng.choice([word for word in rng.choice(choices) if word != value])
        elif key == "body" and (counts := list(COUNT_IN_REPLY.finditer(value))):
            count = rng.choice(counts)
            yield (
                parent,
                key,
                where,
                f"{value[: count.start()]}{other_number(int(count[0]), rng)}{value[count.end() :]}",
            )


def change_value(events: list[Json], rng: random.Random) -> str:
    options = [list(changes(event["data"], f"line {event['seq']} {event['kind']}", rng)) for event in events]
    parent, key, where, value = rng.choice(rng.choice([each for each in options if each]))
    old, parent[key] = parent[key], value
    return f"change a count in {where}" if key == "body" else f"change {where} from {old} to {value}"


def toggle_field(events: list[Json], rng: random.Random) -> str:
    options = [(event, *field) for event in events for field in OPTIONAL.get(event["kind"], {}).items()]
    if not options:
        return change_value(events, rng)
    event, name, value = rng.choice(options)
    if event["data"].pop(name, None) is None:
        event["data"][name] = value
    return f"{'add' if name in event['data'] else 'remove'} {name} in line {event['seq']} {event['kind']}"


def rearrange_events(events: list[Json], rng: random.Random) -> str:
    place = rng.choice([place for place, event in enumerate(events) if event["kind"] != "seal"])
    kind = events[place]["kind"]
    return f"{rearrange(events, place, range(len(events) - 1), rng)} {kind}"


def plan_changes(lines: list[Json]) -> Iterator[tuple[Json, str, Any]]:
    """For each change to a plan: the object, its field and another value."""
    study = lines[0]["study"]
    for field, added in (("models", "other"), ("arms", "other"), ("seeds", 9)):
        yield study, field, [*study[field], added]
    yield study, "max_attempts", 1 - min(study["max_attempts"], 1)
    yield study, "unknown", 1
    yield study, "reuse", {"runs": [], **study.get("reuse", {}), "idle": ["other"]}
    yield from ((study, field, None) for field in ("derived", "scan") if field in study)
    if fork := study.get("derived", {}).get("fork"):
        yield fork, "attempt", 9
        yield study["derived"], "fork", None
    for setup in [line["setup"] for line in lines if "setup" in line][:1]:
        yield setup, "scorers", []
        yield setup, "system", "Another."
    for task in [line["task"] for line in lines if "task" in line][:1]:
        yield task, "input", "Another?"


def change_plan(files: Files, rng: random.Random) -> str:
    """Changes the first plan, and mends its fingerprints and each journal's binding."""
    old = json.loads(files["run.jsonl"].splitlines()[0])["data"]["plan"]
    lines = [json.loads(line) for line in files.pop(f"blobs/{old}").splitlines()]
    parent, field, value = rng.choice(list(plan_changes(lines)))
    parent[field] = value
    setups = [line for line in lines if "setup" in line]
    task: Json = {}
    cells = {}
    for line in lines:
        task = line if "task" in line else task
        if cell := line.get("cell"):
            setup, texts = setups[cell["setup"]], compact(cell["texts"]) if "texts" in cell else b""
            cell["fingerprint"] = sha(f"{sha(compact(setup))}\n{sha(compact(task))}\n{cell['seed']}\n".encode() + texts)
            cells[cell["id"]] = setup | task
    plan = b"".join(compact(line) + b"\n" for line in lines)
    files[f"blobs/{sha(plan)}"] = plan
    for name in [name for name in files if name == "run.jsonl" or name.startswith("episodes/")]:
        first, _, rest = files[name].partition(b"\n")
        event = json.loads(first)
        if event["data"]["plan"] == old:
            event["data"]["plan"] = sha(plan)
            if event["kind"] == "episode_started":
                event["data"]["cell"] |= cells[event["data"]["cell"]["id"]]
        files[name] = compact(event) + b"\n" + rest
    return f"change the plan's {field} to {value}, and sign again" + sign_again(files, "", lambda events: "")


def roll_back(files: Files, rng: random.Random) -> str:
    """Leaves an open run, as a crash would, in which one open journal may be torn."""
    run = [json.loads(line) for line in files["run.jsonl"].splitlines()]
    size = rng.choice([event["seq"] + 1 for event in run[:-1] if event["kind"] == "seal"] or [len(run)])

    def shorten(events: list[Json]) -> str:
        del events[size:]
        return f"roll back to {size} lines"

    def journals(*kinds: str) -> set[str]:
        named = [event["data"] for event in run[:size] if event["kind"] in kinds]
        return {journal_name(data["cell"], data["attempt"]) for data in named}

    how = sign_again(files, "run.jsonl", shorten)
    for name in [name for name in files if name.startswith("episodes/")]:
        if name not in journals("attempt_started", "sample_sealed"):
            del files[name]
    name = rng.choice(["run.jsonl", *sorted(journals("attempt_started") - journals("attempt_ended"))])
    journal = {name: files[name]}
    how += ", " + rng.choice((cut, append, flip_bit))(journal, rng) if rng.random() < 0.7 else ""
    files |= journal
    return how


def mutate(files: Files, rng: random.Random) -> tuple[bool, str]:
    """Whether it took the key, and how the files were changed."""
    if "run.jsonl" not in files or rng.random() < 0.35:
        return False, rng.choice(KEYLESS)(files, rng)
    if rng.random() < 0.1:
        return True, roll_back(files, rng)
    if rng.random() < 0.1 and b'"kind":"labelled"' not in files["run.jsonl"]:
        return True, change_plan(files, rng)
    episodes = [name for name in sorted(files) if name.startswith("episodes/")]
    target = rng.choice(episodes) if episodes and rng.random() < 0.6 else "run.jsonl"
    edit = rng.choice([change_value] * 6 + [rearrange_events] * 3 + [toggle_field])
    return True, f"{sign_again(files, target, lambda events: edit(events, rng))} of {target}, and sign again"


# ---- The rule of agreement


REPLAY_STOPS = {"replay_mismatch", "score_mismatch", "drift"}


def agreement(theirs: Json, ours: Report) -> str | None:
    """`equal`, the name of the exception that covers the difference, or None."""
    audit, python = theirs["verdicts"], ours.verdicts()
    pairs = {about: (audit[about], python[about]) for about in PROPERTIES}
    differing = {about: pair for about, pair in pairs.items() if pair[0] != pair[1]}
    failures = {finding["code"] for finding in theirs["findings"] if finding["verdict"] == "fails"}
    failures -= {"bad_registration"}
    if not differing:
        return "equal"
    if ("fails", "fails") in pairs.values() and all(set(pair) == {"fails", "unproved"} for pair in differing.values()):
        return "after a shared failure"
    stopped = {about for about, pair in differing.items() if pair[0] == "unproved" and about in (*BOOKS, "provenance")}
    rest = {about: pair for about, pair in differing.items() if about not in stopped}
    if failures == {"import_mismatch"} and rest == {"integrity": ("fails", "holds")}:
        return "derivation"
    if failures & REPLAY_STOPS and not rest:
        return "replay"
    return None


# ---- Running both


@dataclass
class Case:
    audit: str
    scratch: Path
    base: Path
    kind: str  # stored, new, control or mutation
    samples: Path
    seed: str = ""

    @property
    def notaries(self) -> set[str]:
        return trusted(str(VECTORS / "notary.pub")) if "notar" in self.base.name else set()


def run_audit(case: Case, folder: Path, trust: list[Path]) -> Json:
    command = [case.audit, "verify", str(folder), "--json", *(f"--trust={file}" for file in trust)]
    command += [f"--notary={key}" for key in case.notaries]
    # An empty home, so that the user's own trusted and revoked keys have no say.
    environment = os.environ | {"AUDIT_HOME": str(case.scratch / "home")}
    done = subprocess.run(command, capture_output=True, env=environment, timeout=120, check=False)
    result = lenient(done.stdout)
    if "verdicts" not in result:
        return {"verdicts": dict.fromkeys(PROPERTIES, f"exit {done.returncode}"), "findings": []}
    return result


def prepare(case: Case, folder: Path) -> tuple[str, str]:
    """Writes the case's evidence, and gives its group and how it was made."""
    paths = [path for path in case.base.rglob("*") if path.is_file() and path.name != ".gitattributes"]
    files = {path.relative_to(case.base).as_posix(): path.read_bytes() for path in sorted(paths)}
    if case.kind == "control":
        group, how = "control", "sign again" + sign_again(files, "", lambda events: "")
    else:
        keyed, how = mutate(files, random.Random(case.seed))
        group = "with the key" if keyed else "without the key"
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return group, how


def judge(case: Case) -> tuple[str, str | None, str]:
    """The case's group, its agreement, and what to print if there is none."""
    signers = {
        VECTORS: TRUST[0],
        JOURNALS: TRUST[1],
        NEWER_JOURNALS: TRUST[1],
        case.samples: case.samples / "signer.pub",
    }
    folder, group, how, trust = case.base, case.kind, "unchanged", [signers[case.base.parent]]
    if case.kind in ("control", "mutation"):
        folder, trust = Path(tempfile.mkdtemp(dir=case.scratch)), list(signers.values())
        group, how = prepare(case, folder)
        group += ", of new runs" if case.base.parent == case.samples else ""
    keys = {key for file in trust for key in trusted(str(file))}
    theirs, ours = run_audit(case, folder, trust), verify(folder, keys, case.notaries)
    result = agreement(theirs, ours)
    if ours.root and theirs.get("root") not in (None, ours.root):
        result, how = None, f"{how}; the roots differ"
    if case.kind == "control" and (
        result != "equal" or ours.verdicts() != verify(case.base, keys, case.notaries).verdicts()
    ):
        result = None
    if case.kind == "new" and (result != "equal" or "fails" in theirs["verdicts"].values() or ours.unfollowed):
        result = None
    if case.kind == "stored" and case.base.parent == VECTORS:
        expected = json.loads((VECTORS / "expected.json").read_text()).get(case.base.name, {})
        if theirs["verdicts"] != expected.get("verdicts"):
            result, how = None, "not as expected.json has it"
    text = f"{case.base.name}, {case.kind} {case.seed}: {how}"
    for who, verdicts, findings in (
        ("audit", theirs["verdicts"], theirs["findings"]),
        ("verify.py", ours.verdicts(), ours.findings),
    ):
        found = "; ".join(f"{finding['code']}: {finding['message']}" for finding in findings[:3])
        text += f"\n  {who:9} {' '.join(verdicts[about] for about in PROPERTIES)} | {found}"
    if folder != case.base:
        shutil.rmtree(folder)
    return group, result, text


def check_coverage(runs: list[Path]) -> None:
    """Exits unless verify.py knows just the kinds of event that the schemas have, and these runs have each."""
    journals = (journal.read_bytes() for run in runs for journal in run.rglob("*.jsonl"))
    made = {read_line(line).kind for journal in journals for line in journal.splitlines()}
    for name, known in (("run", RUN_EVENTS), ("episode", EPISODE_EVENTS), ("sample", SAMPLE_EVENTS)):
        schema = json.loads((REPO / "schemas" / f"{name}-line.json").read_text())
        kinds = set(re.findall(r'"kind":\{[^{}]*"const":"(\w+)"', compact(schema).decode())) - {"seal"}
        if differing := kinds ^ known.keys():
            sys.exit(f"checks/shapes.py and schemas/{name}-line.json differ in: {', '.join(sorted(differing))}")
        if missing := kinds - made:
            sys.exit(f"No run of samples.py has: {', '.join(sorted(missing))}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("audit", help="the `audit` binary")
    parser.add_argument("--mutations", type=int, default=4500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--write", nargs=2, metavar=("NUMBER", "FOLDER"), help="only write that mutation's evidence")
    parser.add_argument("--samples", type=Path, help="keep the new runs in this folder, or use those that it has")
    arguments = parser.parse_args()
    if phrases.COPY.read_text() != phrases.current():
        sys.exit("The providers' words have changed. Run verifier/phrases.py, and review its diff.")
    stored = sorted(
        path for parent in (VECTORS, JOURNALS, NEWER_JOURNALS) for path in parent.iterdir() if path.is_dir()
    )
    valid = [path for path in stored if path.parent == JOURNALS or path.name.startswith("valid-")]
    with tempfile.TemporaryDirectory() as scratch:
        made = arguments.samples or Path(scratch) / "samples"
        if not (made / "signer.pub").exists():
            samples.make(arguments.audit, Path(scratch) / "work", made, arguments.seed)
        new = sorted(path for path in made.iterdir() if path.is_dir())
        check_coverage(new)
        valid += new
        small = [path for path in valid if path.name not in ("calculator", samples.LARGE)]

        def case(base: Path, kind: str, seed: str = "") -> Case:
            return Case(arguments.audit, Path(scratch), base, kind, made, seed)

        def mutation(number: int) -> Case:
            return case(small[number % len(small)], "mutation", f"{arguments.seed}/{number}")

        if arguments.write:
            print(prepare(mutation(int(arguments.write[0])), Path(arguments.write[1]))[1])
            return 0
        cases = [case(path, "stored") for path in stored] + [case(path, "new") for path in new]
        cases += [case(path, "control") for path in valid if (path / "run.jsonl").exists()]
        cases += map(mutation, range(arguments.mutations))
        counts: dict[str, Counter[str]] = {}
        with ProcessPoolExecutor(2) as pool:
            for group, result, text in pool.map(judge, cases, chunksize=10):
                counts.setdefault(group, Counter())[result or "DISAGREE"] += 1
                if result is None:
                    print(text, flush=True)
    for group, results in counts.items():
        print(f"{group}: {results.total()} cases; " + ", ".join(f"{n} {name}" for name, n in results.most_common()))
    if any("DISAGREE" in results for results in counts.values()):
        print("To get the evidence of mutation S/N, add: --seed S --write N FOLDER")
        print("New runs differ each time, so keep them between the two commands with --samples FOLDER.")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
