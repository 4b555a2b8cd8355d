"""Generated graphs, and their splits for link prediction."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Pairs = NDArray[np.int64]
NODES, FEATURES = 300, 16


@dataclass
class Questions:
    """Pairs of nodes that are linked, and as many that are not."""

    linked: Pairs
    unlinked: Pairs


@dataclass
class Split:
    """Training sees only the old nodes. New ones arrive with some of their links, and the rest are asked for."""

    features: Floats
    old: Pairs
    train: Pairs
    arriving: Pairs
    validation: Questions
    transductive: Questions
    inductive: Questions


def generate(dataset: str, random: np.random.Generator) -> tuple[Floats, NDArray[np.bool_]]:
    """Noisy features of each node's hidden place, and links between nodes whose places are near."""
    if dataset == "communities":
        place = np.eye(8)[random.integers(8, size=NODES)]
        chance = np.where(place @ place.T > 0, 0.25, 0.005)
    else:
        point = random.normal(size=(NODES, 3))
        place = point / np.linalg.norm(point, axis=1, keepdims=True)
        chance = 0.6 * np.exp(9 * (place @ place.T - 1))
    features = place @ random.normal(size=(place.shape[1], FEATURES)) + 2 * random.normal(size=(NODES, FEATURES))
    return features, np.triu(random.random((NODES, NODES)) < chance, 1)


def split(dataset: str, number: int) -> Split:
    """The same data set and number give the same split, whatever is trained on it."""
    random = np.random.default_rng(number)
    features, links = generate(dataset, random)
    new = random.random(NODES) < 0.2
    upper, with_new = np.triu(np.ones_like(links), 1), new[:, None] | new[None, :]

    def shuffled(chosen: NDArray[np.bool_]) -> Pairs:
        return random.permutation(np.argwhere(chosen & upper))

    known, absent = shuffled(links & ~with_new), shuffled(~links & ~with_new)
    later, later_absent = shuffled(links & with_new), shuffled(~links & with_new)
    held, asked = len(known) // 8, len(later) // 2
    return Split(
        features=features,
        old=np.flatnonzero(~new),
        train=known[2 * held :],
        arriving=later[asked:],
        validation=Questions(known[:held], absent[:held]),
        transductive=Questions(known[held : 2 * held], absent[held : 2 * held]),
        inductive=Questions(later[:asked], later_absent[:asked]),
    )
