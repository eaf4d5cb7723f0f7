"""The losses in NumPy and float64, written pair by pair from their definitions."""

from itertools import permutations

import numpy as np
from scipy.special import logsumexp


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def squares(x):
    return ((x[:, None] - x[None]) ** 2).sum(-1)


def cross_entropy(logits, y):
    return np.mean(logsumexp(logits, axis=1) - logits[np.arange(len(y)), y])


def softmax(x, y, centres, bias):
    return cross_entropy(x @ centres.T + bias, y)


def smooth_l1(x, y, centres, bias, embedding_length=0):
    x = embedding_length * unit(x) if embedding_length else x
    error = np.abs(x @ centres.T + bias - np.eye(len(centres))[y])
    return np.where(error < 1, error**2 / 2, error - 0.5).sum(1).mean()


def arcmargin(x, y, centres, arc_scale=80, arc_margin=0.15, arc_easy_margin=False):
    cosines = unit(x) @ unit(centres).T
    for row, label in zip(cosines, y, strict=True):
        angle = np.arccos(np.clip(row[label], -1, 1))
        if angle < (np.pi / 2 if arc_easy_margin else np.pi - arc_margin):
            row[label] = np.cos(angle + arc_margin)
        elif not arc_easy_margin:
            row[label] -= arc_margin * np.sin(arc_margin)
    return cross_entropy(arc_scale * cosines, y)


def triplet(x, y, margin=0.1, miner="none"):
    d = squares(unit(x))
    triplets = [(a, p, n) for a, p, n in permutations(range(len(y)), 3) if y[a] == y[p] != y[n]]
    if miner == "semihard":
        triplets = [(a, p, n) for a, p, n in triplets if d[a, n] > d[a, p]]
    excess = [d[a, p] + margin - d[a, n] for a, p, n in triplets]
    return np.mean([value for value in excess if value > 0] or [0])


def quadruplet(x, y, margin=0.1):
    d, same = squares(unit(x)), y[:, None] == y
    return max(0, d[same].max() - d[~same].min() + margin)


def eml(x, y, embedding_length=0):
    x = embedding_length * unit(x) if embedding_length else x
    each = []
    for anchor, d in enumerate(squares(x)):
        near = d[(y == y[anchor]) & (np.arange(len(y)) != anchor)]
        far = d[y != y[anchor]]
        if len(near) and len(far):
            product = logsumexp(near, b=1 / len(near)) + logsumexp(-far, b=1 / len(far))
            each.append(np.logaddexp(0, np.log(1e5) + product) / np.log(1 + 1e5))
    return np.mean(each or [0])


def npairs(x, y, npairs_reg_lambda=0.01, embedding_length=0):
    scaled = embedding_length * unit(x) if embedding_length else x
    logits = scaled[::2] @ scaled[1::2].T
    picking = cross_entropy(logits, np.arange(len(logits)))
    return picking + 0.5 * npairs_reg_lambda * (x**2).sum(1).mean()


def finite_differences(function, at, step=1e-6):
    gradient = np.zeros(at.shape)
    for index in np.ndindex(at.shape):
        nudge = np.zeros(at.shape)
        nudge[index] = step
        gradient[index] = (function(at + nudge) - function(at - nudge)) / (2 * step)
    return gradient
