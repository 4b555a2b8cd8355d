"""One cell: trains a small link predictor with NumPy, and prints its reports as JSON lines."""

import json
import sys
from typing import Any

import numpy as np
from graphs import FEATURES, NODES, Floats, Pairs, Questions, split

Weights = list[Floats]


def report(**fields: Any) -> None:
    print(json.dumps(fields))


def smooth(features: Floats, links: Pairs, hops: int) -> Floats:
    """Averages each node's features with its neighbours', `hops` times."""
    near = np.eye(NODES)
    near[links[:, 0], links[:, 1]] = near[links[:, 1], links[:, 0]] = 1
    return np.asarray(np.linalg.matrix_power(near / near.sum(axis=1, keepdims=True), hops) @ features)


def embed(inputs: Floats, weights: Weights) -> tuple[Floats, Floats]:
    hidden = np.tanh(inputs @ weights[0])
    return hidden, hidden @ weights[1]


def affinity(embedded: Floats, pairs: Pairs) -> Floats:
    return np.asarray((embedded[pairs[:, 0]] * embedded[pairs[:, 1]]).sum(axis=1))


def gradients(inputs: Floats, weights: Weights, pairs: Pairs, labels: Floats) -> tuple[float, Weights]:
    """The logistic loss, and its gradient for each layer."""
    hidden, embedded = embed(inputs, weights)
    logits = affinity(embedded, pairs)
    error = (0.5 + 0.5 * np.tanh(logits / 2) - labels) / len(pairs)
    spread = np.bincount(pairs[:, 0] * NODES + pairs[:, 1], error, NODES * NODES).reshape(NODES, NODES)
    pull = (spread + spread.T) @ embedded
    loss = float(np.mean(np.logaddexp(0, logits) - labels * logits))
    return loss, [inputs.T @ (pull @ weights[1].T * (1 - hidden**2)), hidden.T @ pull]


def evaluate(inputs: Floats, weights: Weights, questions: Questions) -> tuple[float, float]:
    """ROC AUC and average precision."""
    embedded = embed(inputs, weights)[1]
    yes, no = affinity(embedded, questions.linked)[:, None], affinity(embedded, questions.unlinked)[None, :]
    hits, false_alarms = (yes <= yes.T).sum(axis=1), (no >= yes).sum(axis=1)
    return float(np.mean((yes > no) + 0.5 * (yes == no))), float(np.mean(hits / (hits + false_alarms)))


def main() -> None:
    cell = json.load(sys.stdin)
    settings, random = cell["settings"], np.random.default_rng(cell["seed"])
    data, hops, width = split(settings["dataset"], int(cell["task"])), settings.get("hops", 0), settings["width"]
    inputs = smooth(data.features, data.train, hops)
    weights = [random.normal(size=(rows, width)) / rows**0.5 / 2 for rows in (FEATURES, width)]
    means, squares = [0 * layer for layer in weights], [0 * layer for layer in weights]
    best, best_epoch, best_weights = 0.0, 0, weights
    for epoch in range(1, settings["epochs"] + 1):
        pairs = np.concatenate([data.train, random.choice(data.old, size=data.train.shape)])
        loss, slopes = gradients(inputs, weights, pairs, np.repeat([1.0, 0.0], len(data.train)))
        fading = 0.5 + 0.5 * np.cos(np.pi * (epoch - 1) / settings["epochs"])
        rate = settings["lr"] * (fading if settings["schedule"] == "cosine" else 1)
        # Adam
        means = [0.9 * mean + 0.1 * slope for mean, slope in zip(means, slopes, strict=True)]
        squares = [0.999 * square + 0.001 * slope**2 for square, slope in zip(squares, slopes, strict=True)]
        step = rate * (1 - 0.999**epoch) ** 0.5 / (1 - 0.9**epoch)
        weights = [w - step * m / (s**0.5 + 1e-8) for w, m, s in zip(weights, means, squares, strict=True)]
        auc = evaluate(inputs, weights, data.validation)[0]
        report(step=epoch, series={"loss": loss, "validation_auc": auc, "lr": rate})
        if auc > best:
            best, best_epoch, best_weights = auc, epoch, weights
        if epoch - best_epoch >= settings.get("patience", epoch + 1):
            break
    weights = best_weights if settings["checkpoint"] == "best" else weights
    grown = smooth(data.features, np.concatenate([data.train, data.arriving]), hops)
    metrics = {"validation_auc": evaluate(inputs, weights, data.validation)[0], "epochs_run": epoch}
    for name, seen, questions in [("transductive", inputs, data.transductive), ("inductive", grown, data.inductive)]:
        metrics[f"{name}_auc"], metrics[f"{name}_ap"] = evaluate(seen, weights, questions)
    np.savez("weights.npz", *weights)
    report(artifact="weights.npz")
    report(metrics=metrics)


if __name__ == "__main__":
    main()
