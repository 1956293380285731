"""The ops of the sweep, as a user of PyTorch writes them. `benches/ours/sweep.rs` has the same names.

The harness reads this table too, so it imports no library.
"""

from collections.abc import Callable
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
    "normal": Op(lambda t, c: t.randn(c.a.shape, dtype=c.dtype).numel(), FLOATS),
}
