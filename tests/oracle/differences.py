"""Where our results differ from PyTorch's on purpose. Any other difference fails the suite."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor


@dataclass
class Result:
    """A value or a gradient from both sides, with the op's inputs."""

    inputs: Sequence[Tensor]
    theirs: Tensor
    ours: Tensor


@dataclass
class Difference:
    ops: str
    of_gradient: bool
    reason: str
    # The elements that it explains.
    explains: Callable[[Result], Tensor]


def nan_for_nan(result: Result) -> Tensor:
    return result.inputs[0].isnan() & result.ours.isnan()


def limit_for_nan(result: Result) -> Tensor:
    return result.inputs[0].isinf() & result.theirs.isnan() & result.ours.isfinite()


def zero_for_noise(result: Result) -> Tensor:
    return (result.ours == 0) & (result.theirs.abs() < 1e-2) & (result.inputs[0].shape[-1] == 1)


DIFFERENCES = [
    Difference("sign", False, "the sign of NaN is NaN, as in NumPy, and not 0", nan_for_nan),
    Difference("abs", True, "the gradient at NaN is NaN, and not 0", nan_for_nan),
    Difference("silu", False, "the value at an infinity is the limit, and not NaN", limit_for_nan),
    Difference("silu", True, "the gradient at an infinity is the limit, and not NaN", limit_for_nan),
    Difference("layer_norm", True, "a row of one element has a gradient of 0, and not rounding noise", zero_for_noise),
]
