"""The ops of the sweep, as a user of PyTorch writes them. `benches/ours/sweep.rs` has the same names.

The harness reads this table too, so it imports no library.
"""

from collections.abc import Callable
from math import isqrt
from typing import Any, NamedTuple

# A type is listed as often as it should be drawn.
FLOATS = ("f32", "f32", "f32", "f64")
NUMBERS = (*FLOATS, "f32", "u8", "i32", "i64")


class Op(NamedTuple):
    """`run` gets `torch` and a `Case` of `torch_sweep.py`."""

    run: Callable[[Any, Any], Any]
    dtypes: tuple[str, ...] = NUMBERS
    axis: bool = False
    # Whether it reads `b`: "same" gives that the shape of `a`, and "broadcast" now and then a narrower one.
    second: str = ""
    # For a layer: the shapes of `a` and `b`, from a batch, two numbers of channels and a side.
    shapes: Callable[[int, int, int, int], tuple[list[int], list[int]]] | None = None


def layer(run: Callable[[Any, Any], Any], shapes: Callable[[int, int, int, int], tuple[list[int], list[int]]]) -> Op:
    """`run` gets `torch.nn.functional` in place of `torch`."""
    return Op(lambda t, c: run(t.nn.functional, c), FLOATS, shapes=shapes)


def rotary(_: Any, case: Any) -> Any:
    """It is faster than the `rotate_half` of `transformers`, and than working on the two halves apart."""
    cos, signed_sin = case.angles
    return case.a.roll(case.b.shape[-1], -1).mul_(signed_sin).addcmul_(case.a, cos)


def multinomial(weights: Any, replacement: bool) -> int:
    """The libraries draw different classes, so they agree on the count."""
    classes = weights.shape[-1]
    return int(weights.reshape(-1, classes).multinomial(isqrt(classes), replacement).numel())


OPS = {
    "add": Op(lambda _, c: c.a + c.b, second="broadcast"),
    "div": Op(lambda _, c: c.a / c.b, FLOATS, second="broadcast"),
    "maximum": Op(lambda t, c: t.maximum(c.a, c.b), second="broadcast"),
    "less": Op(lambda _, c: c.a < c.b, second="broadcast"),
    "select": Op(lambda t, c: t.where(c.mask, c.a, c.b), second="broadcast"),
    "scale": Op(lambda _, c: c.a * 0.5, FLOATS),
    "exp": Op(lambda _, c: c.a.exp(), FLOATS),
    "tanh": Op(lambda _, c: c.a.tanh(), FLOATS),
    "copy": Op(lambda t, c: c.a.clone(memory_format=t.contiguous_format)),
    "concat": Op(lambda t, c: t.cat([c.a, c.b], c.axis), axis=True, second="same"),
    "take": Op(lambda _, c: c.a.index_select(c.axis, c.indices), axis=True),
    "to_f32": Op(lambda _, c: c.a.float(), ("f64", "u8", "i32", "i64")),
    "to_i32": Op(lambda _, c: c.a.int(), FLOATS),
    "to_f16": Op(lambda _, c: c.a.half(), FLOATS),
    "to_bf16": Op(lambda _, c: c.a.bfloat16(), FLOATS),
    "sum": Op(lambda _, c: c.a.sum(), FLOATS),
    "sum_axis": Op(lambda _, c: c.a.sum(c.axis, dtype=c.dtype), axis=True),
    "mean_axis": Op(lambda _, c: c.a.mean(c.axis), FLOATS, axis=True),
    "var_axis": Op(lambda _, c: c.a.var(c.axis, correction=0), FLOATS, axis=True),
    "max_axis": Op(lambda _, c: c.a.amax(c.axis), axis=True),
    "argmax": Op(lambda _, c: c.a.argmax(c.axis), axis=True),
    "softmax": Op(lambda _, c: c.a.softmax(c.axis), FLOATS, axis=True),
    "rms_norm": layer(lambda f, c: f.rms_norm(c.a, c.b.shape, c.b, 1e-5), lambda n, i, _, s: ([n, s, 8 * i], [8 * i])),
    "group_norm": layer(lambda f, c: f.group_norm(c.a, 4, c.b, c.b), lambda n, i, _, s: ([n, i, s, s], [i])),
    "rotary": Op(rotary, FLOATS, shapes=lambda n, i, _, s: ([n, 8, 4 * s, i], [4 * s, i // 2])),
    "conv1d": layer(lambda f, c: f.conv1d(c.a, c.b, padding=1), lambda n, i, o, s: ([n, i, s * s], [o, i, 3])),
    "conv_transpose2d": layer(
        lambda f, c: f.conv_transpose2d(c.a, c.b, None, 2, 1), lambda n, i, o, s: ([n, i, s, s], [i, o, 4, 4])
    ),
    "upsample": layer(lambda f, c: f.interpolate(c.a, scale_factor=2), lambda n, i, _, s: ([n, i, s, s], [1])),
    "gather": Op(lambda _, c: c.a.gather(c.axis, c.picks), axis=True),
    "scatter_add": Op(lambda _, c: c.a.scatter_add(c.axis, c.picks, c.b), axis=True, second="same"),
    "sort": Op(lambda _, c: c.a.sort(dim=c.axis, stable=True).values, axis=True),
    "argsort": Op(lambda _, c: c.a.argsort(dim=c.axis, stable=True), axis=True),
    "topk": Op(lambda _, c: c.a.topk(isqrt(c.a.shape[c.axis]), c.axis).values, axis=True),
    "cumsum": Op(lambda _, c: c.a.cumsum(c.axis, dtype=c.dtype), axis=True),
    "pad": Op(lambda t, c: t.constant_pad_nd(c.a, (1, 2) * c.a.ndim)),
    "roll": Op(lambda _, c: c.a.roll(1, c.axis), axis=True),
    "eye": Op(lambda t, c: t.eye(isqrt(c.a.numel()), dtype=c.dtype)),
    "logsumexp": Op(lambda _, c: c.a.logsumexp(c.axis), FLOATS, axis=True),
    "log1p": Op(lambda _, c: c.a.log1p(), FLOATS),
    "expm1": Op(lambda _, c: c.a.expm1(), FLOATS),
    "softplus": Op(lambda t, c: t.nn.functional.softplus(c.a), FLOATS),
    "rsqrt": Op(lambda _, c: c.a.rsqrt(), FLOATS),
    "leaky_relu": Op(lambda t, c: t.nn.functional.leaky_relu(c.a), FLOATS),
    "abs": Op(lambda _, c: c.a.abs(), ("i32", "i64")),
    "huber": Op(lambda t, c: t.nn.functional.huber_loss(c.a, c.b), FLOATS, second="same"),
    "bce_with_logits": Op(
        lambda t, c: t.nn.functional.binary_cross_entropy_with_logits(c.a, c.b), FLOATS, second="same"
    ),
    "arange": Op(lambda t, c: t.arange(c.a.numel(), dtype=c.dtype), FLOATS),
    "linspace": Op(lambda t, c: t.linspace(0, 1, c.a.numel(), dtype=c.dtype), FLOATS),
    "multinomial": Op(lambda _, c: multinomial(c.a, True), FLOATS),
    "multinomial_distinct": Op(lambda _, c: multinomial(c.a, False), FLOATS),
    "normal": Op(lambda t, c: t.randn(c.a.shape, dtype=c.dtype).numel(), FLOATS),
}
