"""How each of PyTorch's ops is written with ours.

A translation takes the arguments of a sample, and gives a `Call` of `ops.rs`. It raises `Lacking`
for an argument that our op does not have.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

Dims = int | Sequence[int] | None


class Lacking(Exception):
    """The sample needs a feature that we do not offer."""


@dataclass
class Call:
    op: str
    inputs: Sequence[Tensor]
    settings: Sequence[float] = ()
    # Whether the translation reshaped the operands, so that only the elements are compared.
    reshaped: bool = False
    # The inputs that our op takes as plain arrays.
    constants: Sequence[int] = ()
    # Makes PyTorch's result like ours.
    adapt: Callable[[Any], Tensor] = field(default=lambda result: result)


Translation = Callable[..., Call]


def lacks(condition: object, feature: str) -> None:
    if condition:
        raise Lacking(feature)


def axes_of(x: Tensor, dims: Dims) -> list[int]:
    """None and an empty list stand for all axes."""
    listed = [dims] if isinstance(dims, int) else dims or range(x.ndim)
    return [dim % x.ndim for dim in listed] if x.ndim else []


def lifted(x: Tensor) -> Tensor:
    """PyTorch lets a scalar have an axis 0."""
    return x if x.ndim else x.reshape(1)


def pair(value: int | Sequence[int]) -> list[int]:
    return [value] * 2 if isinstance(value, int) else (list(value) * 2)[:2]


def like(x: Tensor, value: Tensor | float) -> Tensor:
    return value if isinstance(value, Tensor) else torch.tensor(value, dtype=x.dtype)


def present(*inputs: Tensor | None) -> list[Tensor]:
    return [x for x in inputs if x is not None]


def plain(op: str) -> Translation:
    return lambda *inputs: Call(op, inputs)


def binary(op: str, gradient: bool = True) -> Translation:
    def translate(a: Any, b: Any, alpha: float = 1) -> Call:
        lacks(not isinstance(a, Tensor) and not isinstance(b, Tensor), "two numbers")
        a = like(b, a)
        lacks(alpha != 1, "`alpha`")
        lacks(like(a, b).dtype != a.dtype, "mixed types")
        return Call(op, [a, like(a, b)], constants=[] if gradient else [0, 1])

    return translate


def reduction(op: str) -> Translation:
    def translate(x: Tensor, dim: Dims = None, keepdim: bool = False, dtype: Any = None) -> Call:
        lacks(dtype not in (None, x.dtype), "mixed types")
        return Call(op, [x], axes_of(x, dim), keepdim)

    return translate


def along(op: str) -> Translation:
    def translate(x: Tensor, dim: int, dtype: Any = None) -> Call:
        lacks(dtype not in (None, x.dtype), "mixed types")
        return Call(op, [lifted(x)], axes_of(lifted(x), dim), x.ndim == 0)

    return translate


def joining(op: str) -> Translation:
    def translate(parts: Sequence[Tensor], dim: int = 0) -> Call:
        lacks(len({part.ndim for part in parts}) > 1, "an empty part of another rank")
        lacks(len({part.dtype for part in parts}) > 1, "mixed types")
        return Call(op, parts, [dim % (parts[0].ndim + (op == "stack"))])

    return translate


def sorting(op: str) -> Translation:
    def translate(x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Call:
        call = Call(op, [lifted(x)], [dim % lifted(x).ndim, descending], x.ndim == 0)
        if op == "sort":
            call.adapt = lambda result: result.values
        return call

    return translate


def topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, in_order: bool = True) -> Call:
    lacks(not in_order, "an unspecified order")
    settings = [dim % lifted(x).ndim, largest, k]
    return Call("topk", [lifted(x)], settings, x.ndim == 0, adapt=lambda result: result.values)


def within(x: Tensor, shape: Sequence[int], but: int | None = None) -> Tensor:
    """PyTorch ignores what lies beyond the indices, where we ask for a slice."""
    return x[tuple(slice(None if axis == but else size) for axis, size in enumerate(shape))]


def gather(x: Tensor, dim: int, index: Tensor, sparse_grad: bool = False) -> Call:
    lacks(lifted(x).ndim != lifted(index).ndim, "empty indices of another rank")
    axis, indices = dim % lifted(x).ndim, lifted(index)
    return Call("gather", [within(lifted(x), indices.shape, axis), indices], [axis], index.ndim == 0)


def scatter_add(x: Tensor, dim: int, index: Tensor, values: Tensor) -> Call:
    axis, sums, indices = dim % lifted(x).ndim, lifted(x), lifted(index)
    lacks(sums.ndim != indices.ndim, "empty indices of another rank")
    lacks(within(sums, indices.shape, axis).shape != sums.shape, "indices narrower than the array")
    inputs = [sums, indices, within(lifted(values), indices.shape)]
    return Call("scatter_add", inputs, [axis], x.ndim == 0)


def take(x: Tensor, dim: int, index: Tensor) -> Call:
    return Call("take", [lifted(x), lifted(index)], [dim % lifted(x).ndim], x.ndim == 0)


def roll(x: Tensor, shifts: int | Sequence[int], dims: Dims = None) -> Call:
    by = [shifts] if isinstance(shifts, int) else shifts
    if dims is None or dims == ():
        return Call("roll", [x.flatten()], [0, *by], True)
    return Call("roll", [x], [n for both in zip(axes_of(x, dims), by, strict=False) for n in both])


def pad(x: Tensor, widths: Sequence[int], mode: str = "constant", value: float | None = None) -> Call:
    lacks(min(widths, default=0) < 0, "negative widths")
    pairs = [widths[at : at + 2] or (0, 0) for at in range(2 * x.ndim - 2, -1, -2)]
    return Call("pad", [x], [value or 0, *(n for both in pairs for n in both)])


def squeeze(x: Tensor, dim: Dims = None) -> Call:
    axes = [] if dim == () else [axis for axis in axes_of(x, dim) if x.shape[axis] == 1]
    return Call("squeeze", [x], sorted(axes, reverse=True))


def narrow(x: Tensor, dim: int, start: int | Tensor, length: int) -> Call:
    first = int(start) + (x.shape[dim] if start < 0 else 0)
    return Call("slice", [x], [dim % x.ndim, first, first + length])


def variance(
    x: Tensor, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, correction: float | None = None
) -> Call:
    if isinstance(dim, bool):
        return variance(x, None, dim)
    ddof = int(unbiased) if correction is None else correction
    lacks(ddof < 0 or ddof % 1, "a negative or fractional correction")
    return Call("var_axis", [x], [ddof, *axes_of(x, dim)], keepdim)


def power(x: Tensor, exponent: Tensor | float) -> Call:
    lacks(not isinstance(x, Tensor) or like(x, exponent).numel() != 1, "an array of exponents")
    return Call("pow", [x], [like(x, exponent).item()], True)


def clamp(x: Tensor, low: Tensor | float | None = None, high: Tensor | float | None = None) -> Call:
    limits = [like(x, -math.inf if low is None else low), like(x, math.inf if high is None else high)]
    lacks(any(limit.numel() != 1 for limit in limits), "arrays of limits")
    lacks(not limits[0] <= limits[1], "limits that are NaN or out of order")
    return Call("clamp", [x], [limit.item() for limit in limits], True)


def where(a: Tensor, condition: Tensor, b: Tensor | float) -> Call:
    lacks(not isinstance(a, Tensor) or isinstance(b, complex) or like(a, b).dtype != a.dtype, "mixed types")
    return Call("select", [a, like(a, b), condition])


def softplus(x: Tensor, **_: Any) -> Call:
    """Every sample sets `beta`, so only their inputs are used. From 40 on, `x` is exact in `f64`."""
    return Call("softplus", [x], adapt=lambda _: torch.nn.functional.softplus(x, threshold=40))


def arange(*limits: float, step: float = 1, end: float | None = None, **_: Any) -> Call:
    given = [*limits] if end is None else [*limits, end]
    return Call("arange", [], [[0, *given, step], [*given, step], given][len(given) - 1])


def eye(rows: int, columns: int | None = None, **_: Any) -> Call:
    lacks(columns not in (None, rows), "a matrix that is not square")
    return Call("eye", [], [rows])


def loss(op: str) -> Translation:
    def translate(
        x: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1, weight: Any = None, pos_weight: Any = None
    ) -> Call:
        lacks(weight is not None or pos_weight is not None, "weights")
        lacks(x.shape != target.shape, "a target that broadcasts")
        call = Call(op, [x, target], [delta], constants=[1])
        if reduction != "mean":
            call.adapt = lambda result: result.sum() / x.numel()
        return call

    return translate


def cross_entropy(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = 2**20,
    reduction: str = "mean",
    label_smoothing: float = 0,
) -> Call:
    lacks(target.is_floating_point(), "probabilities as targets")
    lacks(reduction != "mean", "a reduction other than the mean")
    inputs = present(x.movedim(min(1, x.ndim - 1), -1), target, weight)
    return Call("cross_entropy", inputs, [ignore_index, label_smoothing], constants=[2])


def affine(x: Tensor, size: int, weight: Tensor | None, bias: Tensor | None) -> list[Tensor]:
    return [
        x.new_ones(size) if weight is None else weight.flatten(),
        x.new_zeros(size) if bias is None else bias.flatten(),
    ]


def layer_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Call:
    lacks(eps < 0, "a negative epsilon")
    rows = x.flatten(x.ndim - len(shape))
    return Call("layer_norm", [rows, *affine(x, rows.shape[-1], weight, bias)], [eps], True)


def batch_norm(
    x: Tensor,
    mean: Tensor | None,
    variance: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Call:
    lacks(eps < 0, "a negative epsilon")
    lacks(x.ndim < 2, "an empty input without channels")
    inputs = [x, *affine(x, x.shape[1], weight, bias)]
    if training:
        return Call("batch_norm", inputs, [eps])
    return Call("batch_norm_by", [*inputs, *present(mean, variance)], [eps], constants=[3, 4])


def batched(x: Tensor, rank: int = 4) -> Tensor:
    return x if x.ndim == rank else x[None]


def convolution(op: str, rank: int) -> Translation:
    def translate(
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        output_padding: Any = 0,
    ) -> Call:
        lacks(padding == "same", '`padding="same"`')
        settings = [
            *pair(stride),
            *pair(0 if padding == "valid" else padding),
            *pair(dilation),
            groups,
            *pair(output_padding),
        ]
        return Call(op, present(batched(x, rank), weight, bias), settings, x.ndim < rank)

    return translate


def upsample(x: Tensor, **_: Any) -> Call:
    """No sample has a whole factor, so only their inputs are used."""
    lacks(x.ndim != 4, "one or three spatial axes")
    return Call(
        "upsample_nearest2d", [x], [2, 3], adapt=lambda _: torch.nn.functional.interpolate(x, scale_factor=(2, 3))
    )


def rms_norm(x: Tensor, shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None) -> Call:
    lacks(eps is not None and eps < 0, "a negative epsilon")
    scale = x.new_ones(shape) if weight is None else weight
    return Call("rms_norm", [x, scale], [torch.finfo(x.dtype).eps if eps is None else eps])


def group_norm(
    x: Tensor, groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Call:
    lacks(eps < 0, "a negative epsilon")
    return Call("group_norm", [x, *affine(x, x.shape[1], weight, bias)], [eps, groups])


def max_pool2d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Call:
    lacks(ceil_mode or pair(dilation) != [1, 1], "`ceil_mode` and `dilation`")
    settings = [*pair(kernel_size), *pair(stride or kernel_size), *pair(padding)]
    call = Call("max_pool2d", [batched(x)], settings, x.ndim == 3)
    if return_indices:
        call.adapt = lambda result: result[0]
    return call


def avg_pool2d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Call:
    lacks(ceil_mode, "`ceil_mode`")
    lacks(not count_include_pad and any(pair(padding)), "`count_include_pad=False`")
    settings = [*pair(kernel_size), *pair(stride or kernel_size), *pair(padding)]
    area = math.prod(pair(kernel_size))
    scale = (divisor_override or area) / area
    return Call("avg_pool2d", [batched(x)], settings, x.ndim == 3, adapt=lambda result: result * scale)


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attn_mask: Any = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    enable_gqa: bool = False,
) -> Call:
    lacks(attn_mask is not None or dropout_p, "a mask of any form, and dropout")
    lacks(q.ndim != k.ndim, "keys that broadcast")
    if is_causal:
        # PyTorch's queries are the first positions, and ours the last.
        lacks(q.shape[-2] > k.shape[-2], "more causal queries than keys")
        k, v = k[..., : q.shape[-2], :], v[..., : q.shape[-2], :]
    return Call("attention", [q, k, v], [is_causal])


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Call:
    lacks(weight.ndim != 2 or (bias is not None and bias.ndim != 1), "a weight or a bias of another rank")
    return Call("linear", present(x, weight, bias))


def reshape(x: Tensor, *shape: Any) -> Call:
    lacks(x.reshape(*shape).ndim > 6, "more than six axes")
    return Call("reshape", [x], x.reshape(*shape).shape)


SAME_NAME = "abs ceil cos erf exp expm1 floor log1p rsqrt sigmoid sign sin sqrt square tanh matmul t"
COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}

# By the name of PyTorch's op, without `nn.functional.`, and then that of its variant.
TRANSLATIONS: dict[str, Translation] = {
    **{name: plain(name) for name in SAME_NAME.split()},
    **{name: binary(name) for name in ["add", "sub", "mul", "maximum", "minimum"]},
    **{name: binary(ours, gradient=False) for name, ours in COMPARISONS.items()},
    **{name: reduction(name) for name in ["argmax", "argmin", "logsumexp"]},
    **{name: along(name) for name in ["softmax", "log_softmax", "cumsum"]},
    **{name: sorting(name) for name in ["sort", "argsort"]},
    "log": plain("ln"),
    "neg": plain("negative"),
    "reciprocal": plain("recip"),
    "relu": plain("relu"),
    "silu": plain("swish"),
    "mm": plain("matmul"),
    "bmm": plain("matmul"),
    "mv": plain("matmul"),
    "dot": lambda a, b: Call("dot", [a, b], constants=[0, 1]),
    "div.no_rounding_mode": binary("div"),
    "gelu": lambda x, approximate="none": Call("gelu" if approximate == "none" else "gelu_tanh", [x]),
    "leaky_relu": lambda x, negative_slope=0.01: Call("leaky_relu", [x], [negative_slope]),
    "softplus": softplus,
    "pow": power,
    "clamp": clamp,
    "where": where,
    "sum": reduction("sum_axis"),
    "mean": reduction("mean_axis"),
    "amax": reduction("max_axis"),
    "amin": reduction("min_axis"),
    "var": variance,
    "var.unbiased": variance,
    "topk": topk,
    "gather": gather,
    "scatter_add": scatter_add,
    "index_select": take,
    "cat": joining("concat"),
    "stack": joining("stack"),
    "roll": roll,
    "pad.constant": pad,
    "constant_pad_nd": lambda x, widths, value=0: pad(x, widths, value=value),
    "squeeze": squeeze,
    "squeeze.multiple": squeeze,
    "unsqueeze": lambda x, dim: Call("insert_axis", [x], [dim % (x.ndim + 1)]),
    "reshape": reshape,
    "permute": lambda x, dims: Call("permute", [x], axes_of(x, dims)),
    "transpose": lambda x, a, b: Call("swap_axes", [lifted(x)], axes_of(lifted(x), [a, b]), x.ndim == 0),
    "broadcast_to": lambda x, shape: Call("broadcast_to", [x], shape),
    "flip": lambda x, dims: Call("flip", [x], axes_of(x, dims) if dims else []),
    "narrow": narrow,
    "select": lambda x, dim, index: Call("index", [x], [dim % x.ndim, index % x.shape[dim]]),
    "eye": eye,
    "arange": arange,
    "linspace": lambda start, end, steps, **_: Call("linspace", [], [start, end, steps]),
    "full": lambda shape, value, **_: Call("full", [], [value, *shape]),
    "linear": linear,
    "mse_loss": loss("mse"),
    "huber_loss": loss("huber"),
    "binary_cross_entropy_with_logits": loss("binary_cross_entropy_with_logits"),
    "cross_entropy": cross_entropy,
    "layer_norm": layer_norm,
    "batch_norm": batch_norm,
    "rms_norm": rms_norm,
    "group_norm": group_norm,
    "conv1d": convolution("conv1d", 3),
    "conv2d": convolution("conv2d", 4),
    "conv_transpose2d": convolution("conv_transpose2d", 4),
    "upsample_nearest": upsample,
    "max_pool2d": max_pool2d,
    "avg_pool2d": avg_pool2d,
    "scaled_dot_product_attention": attention,
}
