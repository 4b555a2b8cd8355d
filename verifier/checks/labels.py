"""The sample that a closed run's root gives, and the labels that are sealed for it."""

from __future__ import annotations

import hashlib
import unicodedata

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

from .encoding import Json
from .findings import need

MAX_SAMPLE = 100_000


def draw(root: str, scored: set[str]) -> list[str]:
    """The cells in the order of their tickets."""
    key = hashlib.sha256(f"sealrun sample v1\n{root}\n".encode()).digest()
    stream = Cipher(algorithms.ChaCha20(key, bytes(16)), None).encryptor().update(bytes(8 * len(scored)))
    tickets = [int.from_bytes(stream[at : at + 8], "little") for at in range(0, len(stream), 8)]
    return [cell for _, cell in sorted(zip(tickets, sorted(scored), strict=True))]


def allows(sample: Json, label: float) -> bool:
    if sample.get("range") is not None:
        return bool(sample["range"][0] <= label <= sample["range"][1])
    return label in (sample.get("verdicts") or {"yes": 1, "no": 0}).values()


def is_name(name: str) -> bool:
    return 1 <= len(name) <= 100 and name == name.strip() and all(unicodedata.category(sign) != "Cc" for sign in name)


def check_labels(raters: list[Json], samples: Json, drawn: list[str]) -> None:
    names = [rater["name"] for rater in raters]
    need(len(set(names)) == len(names) and all(map(is_name, names)), "bad_labels", "a rater's name is unusable")
    is_known = all(rater["labels"].keys() <= samples.keys() for rater in raters)
    need(samples and is_known, "bad_labels", "the labels are not of the analysis's samples")
    for name, sample in samples.items():
        cells = set(drawn[: min(sample["cells"], MAX_SAMPLE)])
        covered: dict[str, set[str]] = {}
        for rater in raters:
            for cell, label in rater["labels"].get(name, {}).items():
                need(allows(sample, label), "bad_labels", f"`{name}` doesn't allow the label {label}")
                covered.setdefault(rater["kind"], set()).add(cell)
        is_whole = covered and all(own == cells for own in covered.values())
        need(is_whole, "bad_labels", f"the labelled cells are not the sample `{name}`")
