"""Ordinary ops on shapes, layouts and element types that are drawn from a seed."""

import math
import os
import random
import runpy
from collections.abc import Iterator
from pathlib import Path

from .libraries import PEERS, Libraries
from .timing import check, take_turns

OPS = runpy.run_path(str(PEERS / "python" / "sweep_ops.py"))["OPS"]
# Kernels are tuned on seeds 1 to 6, and this one is published.
SEED = int(os.environ.get("SWEEP_SEED", "7"))
CASES_PER_OP = 7
LEAST_SIZE, MOST_SIZE = 1 << 10, 1 << 22
LAYOUTS = ["contiguous", "contiguous", "contiguous", "transposed", "permuted", "sliced", "stepped"]


def draw_shape(rng: random.Random) -> list[int]:
    """One to four axes. Sizes are even on a logarithmic scale, and some axes are short or a power of two."""
    size, rank = LEAST_SIZE * (MOST_SIZE / LEAST_SIZE) ** rng.random(), rng.choice([1, 2, 2, 2, 3, 3, 4])
    shape: list[int] = []
    for left in range(rank, 1, -1):
        even = size ** (rng.uniform(0.7, 1.3) / left)
        shape.append(max(2, rng.choice([rng.randint(2, 4), 2 ** round(math.log2(even)), round(even)])))
        size /= shape[-1]
    shape.append(max(2, round(size)))
    rng.shuffle(shape)
    return shape


def draw_view(rng: random.Random, shape: list[int]) -> tuple[str, str]:
    """An operand in words, and as `STORED_SHAPE;ORDER;AXIS,START,STEP` for the workers."""
    layout, axes = rng.choice(LAYOUTS), list(range(len(shape)))
    order, axis = axes.copy(), rng.choice(axes)
    if layout == "transposed":
        order[-2:] = reversed(order[-2:])
    elif layout == "permuted":
        rng.shuffle(order)
    start, step = {"sliced": (1, 1), "stepped": (0, 2)}.get(layout, (0, 1))
    whole = [start + length * step if n == axis else length for n, length in enumerate(shape)]
    stored = [whole[order.index(n)] for n in axes]
    how = f" stored as {order}" if order != axes else f" {layout} on {axis}" if (start, step) != (0, 1) else ""
    return f"{shape}{how}", ";".join(",".join(map(str, part)) for part in [stored, order, [axis, start, step]])


def draw_cases(op: str) -> Iterator[tuple[str, list[object]]]:
    """Each case's name and job. An op has a generator of its own, so that a new op moves no other's cases."""
    rng, kind = random.Random(f"{SEED} {op}"), OPS[op]
    for _ in range(CASES_PER_OP):
        dtype, shape = rng.choice(kind.dtypes), draw_shape(rng)
        axis, (name, a), b = rng.randrange(len(shape)), draw_view(rng, shape), "1;0;0,0,1"
        if kind.shapes:
            inputs, outputs = (4 * round(2 ** rng.uniform(1, 5)) for _ in range(2))
            shape, weight = kind.shapes(rng.randint(1, 8), inputs, outputs, round(2 ** rng.uniform(2, 5)))
            axis, (name, a) = 0, draw_view(rng, shape)
            b = ";".join(",".join(map(str, part)) for part in [weight, list(range(len(weight))), [0, 0, 1]])
            name += f" by {weight}" * (weight != [1])
        elif kind.second:
            narrower = [shape[-1:], [*shape[:-1], 1]] * (kind.second == "broadcast")
            second, b = draw_view(rng, rng.choice([shape, shape, *narrower]))
            name += f" and {second}"
        along = f" along {axis}" * kind.axis
        yield f"`{op}`{along} of {dtype} {name}", ["sweep", dtype, op, axis, a, b]


def sweep(libraries: Libraries, _: Path) -> Iterator[tuple[str, dict[str, float]]]:
    """Each case beside PyTorch. `SWEEP_OPS` names some ops, with commas between, to run alone."""
    for op in os.environ.get("SWEEP_OPS", ",".join(OPS)).split(","):
        for name, job in draw_cases(op):
            sides = {"ndspace": libraries.ndspace().new(*job), "PyTorch": libraries.python("torch").new(*job)}
            check(name, sides)
            yield name, take_turns(sides, 5, 0.002)
