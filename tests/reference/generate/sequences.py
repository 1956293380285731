"""Attention, layer normalisation, and twenty steps of the LSTM and the transformer."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from .fixture import Fixture
from .models import Lstm, Transformer


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    """Attention in which causal queries are the last positions."""
    sees = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool)
    mask = sees.tril(k.shape[-2] - q.shape[-2]) if causal else None
    return functional.scaled_dot_product_attention(q, k, v, mask)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Normalises the axes that `weight` has."""
    return functional.layer_norm(x, weight.shape, weight, bias)


def clipped(model: nn.Module, optimizer: torch.optim.Optimizer) -> torch.optim.Optimizer:
    """Makes `optimizer` clip the gradients to a norm of 0.25 first."""

    def clip(*_: object) -> None:
        nn.utils.clip_grad_norm_(model.parameters(), 0.25)

    optimizer.register_step_pre_hook(clip)
    return optimizer


def annealed(optimizer: torch.optim.Optimizer, losses: Iterator[Tensor]) -> Iterator[Tensor]:
    """Passes `losses` on, with the rate falling along a cosine to a tenth in 20 steps."""
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 20, optimizer.defaults["lr"] / 10)
    for loss in losses:
        yield loss
        schedule.step()


def generate(fixture: Fixture) -> None:
    """Records every case."""
    # Batch axes, queries, keys, and the two widths. Over 32 queries take several blocks.
    sizes = [([], 1, 9, 4, 3), ([2, 2], 5, 5, 3, 3), ([1], 35, 41, 2, 3), ([], 70, 70, 2, 1), ([0], 3, 3, 2, 2)]
    for causal in [False, True]:
        for batch, n, m, d, e in sizes:
            qkv = [fixture.values([*batch, *last]) for last in [(n, d), (m, d), (m, e)]]
            fixture.case("attention", partial(attention, causal=causal), qkv, [int(causal)])
    qkv = [fixture.values([2, 3, 2], nan=part == 2) for part in range(3)]
    fixture.case("attention", partial(attention, causal=False), qkv, [0])

    for shape, axes, nan in [
        ([5], 1, False),
        ([3, 19], 1, False),
        ([2, 3, 4], 2, False),
        ([0, 4], 1, False),
        ([3, 4], 1, True),
    ]:
        inputs = [fixture.values(shape, nan), fixture.values(shape[-axes:]), fixture.values(shape[-axes:])]
        fixture.case("layer_norm", layer_norm, inputs)

    # Each id is the last plus 1 or 2, so there is something to learn.
    windows = torch.randint(1, 3, [20, 4, 41]).cumsum(2) % 11
    fixture.tensors["windows"] = windows.to(torch.uint8)
    lstm = Lstm(11, 12)
    sgd = torch.optim.SGD(lstm.parameters(), 0.5, momentum=0.9)
    fixture.training("lstm", lstm, clipped(lstm, sgd), lstm.losses(windows))
    transformer = Transformer(11, 40, 16, 2, 2)
    adam = torch.optim.AdamW(transformer.parameters(), 1e-2, weight_decay=0.1)
    fixture.training("transformer", transformer, adam, annealed(adam, map(transformer, windows)))
