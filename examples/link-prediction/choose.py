"""Reads `audit cells RUN --format jsonl`, and prints each group's settings with the best validation AUC as CSV."""

import csv
import json
import sys
from collections import defaultdict
from statistics import mean

GROUP, SETTINGS = ["dataset", "arch"], ["hops", "lr", "width"]

scores: defaultdict[tuple[object, ...], list[float]] = defaultdict(list)
for cell in map(json.loads, sys.stdin):
    scores[tuple(cell[column] for column in GROUP + SETTINGS)].append(cell["validation_auc"])
best = {point[: len(GROUP)]: point for point in sorted(scores, key=lambda point: mean(scores[point]))}
csv.writer(sys.stdout, lineterminator="\n").writerows([GROUP + SETTINGS, *sorted(best.values(), key=str)])
