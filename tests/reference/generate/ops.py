"""The ops on plain arrays, on random shapes with broadcast, empty and NaN input."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from .fixture import Fixture

Function = Callable[..., Tensor]

UNARY: dict[str, Function] = {
    "relu": torch.relu,
    "negative": torch.neg,
    "abs": torch.abs,
    # PyTorch's sign of NaN is 0; NumPy's, and ours, is NaN.
    "sign": lambda x: torch.where(x.isnan(), x.detach(), x.sign()),
    "floor": torch.floor,
    "ceil": torch.ceil,
    "sqrt": torch.sqrt,
    "square": torch.square,
    "recip": torch.reciprocal,
    "exp": torch.exp,
    "ln": torch.log,
    "sin": torch.sin,
    "cos": torch.cos,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "erf": torch.erf,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "swish": functional.silu,
    "clamp": partial(torch.clamp, min=-0.5, max=0.25),
    "cast": lambda x: (x.nan_to_num() * 4).int(),
    "t": lambda x: x.permute(list(reversed(range(x.ndim)))),
}

BINARY: dict[str, Function] = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
    "maximum": torch.maximum,
    "minimum": torch.minimum,
    "equal": lambda a, b: a.floor() == b.floor(),
    "not_equal": lambda a, b: a.floor() != b.floor(),
    "less": lambda a, b: a.floor() < b.floor(),
    "less_equal": lambda a, b: a.floor() <= b.floor(),
    "greater": lambda a, b: a.floor() > b.floor(),
    "greater_equal": lambda a, b: a.floor() >= b.floor(),
    "select": lambda a, b: torch.where(a > b, a, b),
    "mul_add": lambda a, b: (a * b + a).detach(),
}


def samples(fixture: Fixture, ranks: list[int]) -> Iterator[Tensor]:
    """One array per rank, then one with a NaN and an empty one."""
    for rank in ranks:
        yield fixture.values(fixture.shape(rank))
    yield fixture.values([3, 2, 3], nan=True)
    yield fixture.values([2, 0, 3])


def elementwise(fixture: Fixture) -> None:
    """Functions of one array, and of two that broadcast."""
    for op, function in UNARY.items():
        for x in samples(fixture, [0, 3]):
            fixture.case(op, function, [x])
    for exponent in [0, 1, 2, 5, -3, 0.5, -1.75]:
        x = fixture.values([9])
        fixture.case("pow", partial(torch.pow, exponent=exponent), [x], [exponent])
    for op, function in BINARY.items():
        for a in samples(fixture, [0, 2, 3]):
            kept = a.shape[fixture.random.randint(0, a.ndim) :]
            b = fixture.values([fixture.random.choice([1, length]) for length in kept])
            fixture.case(op, function, fixture.random.sample([a, b], 2))


def reductions(fixture: Fixture) -> None:
    """Reductions over random sets of axes, and ops along one axis."""
    over_axes: dict[str, Function] = {
        "sum_axis": torch.sum,
        "mean_axis": torch.mean,
        "var_axis": partial(torch.var, correction=0),
        "max_axis": torch.amax,
        "min_axis": torch.amin,
    }
    along_axis: dict[str, Function] = {
        "argmax": torch.argmax,
        "argmin": torch.argmin,
        "softmax": torch.softmax,
        "log_softmax": torch.log_softmax,
    }
    for op, function in (over_axes | along_axis).items():
        for x in samples(fixture, [1, 2, 3, 4]):
            filled = [axis for axis, length in enumerate(x.shape) if length > 0]
            count = fixture.random.randint(1, len(filled)) if op in over_axes else 1
            axes = fixture.random.sample(filled, count)
            fixture.case(op, partial(function, dim=axes if op in over_axes else axes[0]), [x], axes)


def products(fixture: Fixture) -> None:
    """Matrix products and the losses."""
    for ranks in [(1, 1), (1, 3), (2, 2), (3, 1), (3, 2), (2, 4), (4, 3)]:
        batch, (m, k, n) = fixture.shape(2, 2), fixture.shape(3, 5)
        a, b = [*batch, m, k][-ranks[0] :], [*batch, k, n][-ranks[1] :] if ranks[1] > 1 else [k]
        fixture.case("matmul", torch.matmul, [fixture.values(a), fixture.values(b)])
    for a, b in [([0, 3], [3, 2]), ([2, 0], [0, 2]), ([3, 2], [2, 4])]:
        fixture.case("matmul", torch.matmul, [fixture.values(a, nan=True), fixture.values(b)])
    for x in samples(fixture, [1, 2, 3]):
        weight, bias, other = (fixture.values(s) for s in ([3, x.shape[-1]], [3], x.shape))
        fixture.case("linear", functional.linear, [x, weight, bias])
        fixture.case("dot", lambda a, b: (a * b).sum().detach(), [x, other])
        fixture.case("add_scaled", lambda a, b: (a + 0.5 * b).detach(), [x, other])
        fixture.case("mse", lambda a, b: functional.mse_loss(a, b.detach()), [x, other])
        labels = torch.randint(x.shape[-1], x.shape[:-1]).flatten()
        loss = partial(flat_cross_entropy, labels=labels)
        fixture.case("cross_entropy", loss, [x], labels.tolist())


def flat_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy with the classes along the last axis."""
    return functional.cross_entropy(logits.reshape(len(labels), logits.shape[-1]), labels)


def views(fixture: Fixture) -> None:
    """Ops that move elements."""
    for x in samples(fixture, [1, 2, 3, 4]):
        axis = fixture.random.choice([axis for axis, length in enumerate(x.shape) if length > 0])
        length, step = x.shape[axis], fixture.random.choice([1, 2, -1, -2])
        start = fixture.random.randrange(length)
        picked = torch.tensor(list(range(start, length))[::step])
        repeated = torch.randint(length, [5])
        order = fixture.random.sample(range(x.ndim), x.ndim)
        cases: dict[str, tuple[Function, list[int]]] = {
            "slice_step": (partial(torch.index_select, dim=axis, index=picked), [axis, start, step]),
            "index": (partial(torch.select, dim=axis, index=start), [axis, start]),
            "take": (partial(torch.index_select, dim=axis, index=repeated), [axis, *repeated.tolist()]),
            "permute": (partial(torch.permute, dims=order), order),
            "reshape": (partial(torch.reshape, shape=x.shape[::-1]), list(x.shape[::-1])),
            "broadcast_to": (partial(torch.broadcast_to, size=[2, *x.shape]), [2, *x.shape]),
        }
        for op, (function, args) in cases.items():
            fixture.case(op, function, [x], args)
        pair = [x, fixture.values(x.shape)]
        fixture.case("concat", lambda a, b, axis=axis: torch.cat([a, b], axis), pair, [axis])
        fixture.case("stack", lambda a, b, axis=axis: torch.stack([a, b], axis), pair, [axis])


def generate(fixture: Fixture) -> None:
    """Records every case."""
    for group in [elementwise, reductions, products, views]:
        group(fixture)
