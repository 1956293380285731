"""PyTorch's side of the sweep."""

from functools import cache, cached_property, partial

import numpy as np
import torch
from protocol import Job
from sweep_ops import OPS
from torch import Tensor

DTYPES = {"f32": torch.float32, "f64": torch.float64, "u8": torch.uint8, "i32": torch.int32, "i64": torch.int64}


def scrambled(start: int, count: int) -> Tensor:
    """Numbers below 2¹⁶ that look random, as in `sweep.rs`."""
    mixed = np.arange(start, start + count, dtype=np.uint32) * np.uint32(0x9E3779B1)
    return torch.from_numpy((((mixed ^ mixed >> 15) * np.uint32(0x85EBCA6B)) >> 16).astype(np.int64))


@cache
def period(dtype: torch.dtype, salt: int) -> Tensor:
    """The values that an operand repeats."""
    values = (scrambled(salt, 65_521) % 100 + 1).to(dtype)
    return values / 32 if dtype.is_floating_point else values


def operand(text: str, dtype: torch.dtype, salt: int) -> Tensor:
    """The view that `STORED_SHAPE;ORDER;AXIS,START,STEP` describes."""
    stored, order, (axis, start, step) = ([int(n) for n in part.split(",")] for part in text.split(";"))
    size, values = int(np.prod(stored)), period(dtype, salt)
    whole = values.repeat(-(-size // len(values)))[:size].view(stored).permute(order)
    return whole[(*[slice(None)] * axis, slice(start, None, step))]


class Case:
    """The operands of a step."""

    def __init__(self, dtype: str, axis: str, a: str, b: str) -> None:
        self.dtype, self.axis = DTYPES[dtype], int(axis)
        self.a, self.b = operand(a, self.dtype, 0), operand(b, self.dtype, 1)

    @cached_property
    def mask(self) -> Tensor:
        """Where to choose, in the shape of `a`."""
        return self.a > 1

    @cached_property
    def angles(self) -> tuple[Tensor, Tensor]:
        """`b` as the cosines and the signed sines of whole rows. A model makes such tables once."""
        return torch.cat([self.b, self.b], -1), torch.cat([-self.b, self.b], -1)

    @cached_property
    def indices(self) -> Tensor:
        """As many positions along the axis as it has."""
        return scrambled(0, self.a.shape[self.axis]) * 31 % self.a.shape[self.axis]

    @cached_property
    def picks(self) -> Tensor:
        """A position along the axis for each element."""
        return (scrambled(0, self.a.numel()) * 31 % self.a.shape[self.axis]).view(self.a.shape)


def checksum(result: Tensor) -> float:
    """As `protocol.checksum`, with no array of weights."""
    values = result.reshape(-1).double()
    whole = len(values) // 7 * 7
    sums = values[:whole].view(-1, 7).sum(0)
    sums[: len(values) - whole] += values[whole:]
    return float((sums * torch.arange(1, 8)).sum())


# Only the latest case keeps its operands.
LATEST = Job(float, float)


def sweep(dtype: str, op: str, axis: str, a: str, b: str) -> Job:
    """One op a step, with its result allocated and freed."""
    LATEST.step = partial(OPS[op].run, torch, Case(dtype, axis, a, b))
    result = checksum(torch.as_tensor(LATEST.step()))
    LATEST.result = lambda: result
    return LATEST
