"""Cross-entropy with an ignored label, label smoothing and class weights."""

from functools import partial
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from .fixture import Fixture


def cross_entropy(logits: Tensor, labels: list[int], ignored: int, smoothing: float, weighted: bool) -> Tensor:
    """Class `c` weighs `(c % 4) / 2`, so some weigh nothing."""
    weights = (torch.arange(logits.shape[-1]) % 4).double() / 2 if weighted else None
    targets = torch.tensor(labels, dtype=torch.long)
    return functional.cross_entropy(logits, targets, weights, ignore_index=ignored, label_smoothing=smoothing)


def generate(fixture: Fixture) -> None:
    """Records every case. Its arguments are the three settings, then the labels."""
    # The ignored label is unused, a class, no class, and then every label.
    batches = [(5, [1, 4, 2], 99), (19, [3, 18, 0, 3, 6], 3), (3, [99, 2, 1], 99), (3, [1, 1], 1), (3, [], 99)]
    for (classes, labels, ignored), smoothing, weighted in product(batches, [0.0, 0.1, 1.0], [False, True]):
        loss = partial(cross_entropy, labels=labels, ignored=ignored, smoothing=smoothing, weighted=weighted)
        logits = fixture.values([len(labels), classes])
        fixture.case("cross_entropy_with", loss, [logits], [ignored, smoothing, int(weighted), *labels])
