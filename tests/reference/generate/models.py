"""PyTorch's twins of the models in `examples/char_model`, with the same parameter names."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional


class Lstm(nn.Module):
    """An embedding, one LSTM cell and a linear head."""

    def __init__(self, alphabet: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(alphabet, width)
        self.cell = nn.LSTMCell(width, width)
        self.head = nn.Linear(width, alphabet)

    def losses(self, windows: Tensor) -> Iterator[Tensor]:
        """The loss of each window in turn, with the state carried from one to the next."""
        h = c = torch.zeros(windows.shape[1], self.cell.hidden_size)
        for window in windows:
            terms = []
            for t in range(window.shape[1] - 1):
                h, c = self.cell(self.embedding(window[:, t]), (h, c))
                terms.append(functional.cross_entropy(self.head(h), window[:, t + 1]))
            yield torch.stack(terms).mean()
            h, c = h.detach(), c.detach()


class CausalAttention(nn.MultiheadAttention):
    """Self-attention through the fused kernel, without the module's general path."""

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        """Mixes each position with those before it."""
        stacked = functional.linear(x, self.in_proj_weight, self.in_proj_bias)
        q, k, v = (p.transpose(1, 2) for p in stacked.unflatten(2, (3, self.num_heads, -1)).unbind(2))
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.out_proj(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    """Attention and a two-layer perceptron, each normalised first."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(width), CausalAttention(width, heads))
        self.digest = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        """Adds both halves to the residual stream."""
        x = x + self.attend(x)
        return x + self.digest(x)


class Transformer(nn.Module):
    """A decoder-only transformer with learned positions."""

    def __init__(self, alphabet: int, context: int, width: int, heads: int, blocks: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(alphabet, width)
        self.positions = nn.Embedding(context, width)
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(blocks)))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, alphabet)

    def forward(self, window: Tensor) -> Tensor:
        """The loss of predicting each id of `window` from those before it."""
        x = self.tokens(window[:, :-1]) + self.positions.weight[: window.shape[1] - 1]
        logits = self.head(self.norm(self.blocks(x)))
        return functional.cross_entropy(logits.flatten(0, 1), window[:, 1:].flatten())
