"""Attention with a padding mask and grouped keys."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from .fixture import Fixture


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool, keep: Tensor) -> Tensor:
    """Causal queries are the last positions, and `keep` is `[batch, keys]`."""
    sees = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool)
    sees = sees.tril(k.shape[-2] - q.shape[-2]) if causal else sees
    return functional.scaled_dot_product_attention(q, k, v, sees & keep[:, None, None], enable_gqa=True)


def generate(fixture: Fixture) -> None:
    """Records every case. Its arguments are whether it is causal, then the mask."""
    # The heads of the queries and of the keys, then the positions of each.
    for heads, key_heads, n, m in [(2, 2, 3, 3), (6, 2, 1, 5), (2, 1, 35, 38)]:
        at = torch.arange(m)
        # Padding on the right with a hole, on the left, and everywhere.
        keep = torch.stack([(at < m - 1) & (at != 1), at >= m - 2, at < 0])
        for causal in [False, True]:
            shapes = [(heads, n, 2), (key_heads, m, 2), (key_heads, m, 1)]
            qkv = [fixture.values([3, *shape]) for shape in shapes]
            args = [int(causal), *keep.flatten().int().tolist()]
            fixture.case("padded_attention", partial(attention, causal=causal, keep=keep), qkv, args)
