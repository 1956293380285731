"""Checks that the sides of a comparison compute the same, and times them in turns."""

import math
import statistics
import sys
import time
from collections.abc import Mapping
from typing import Protocol

from .workers import Side

Sides = dict[str, Side]


class Timed(Protocol):
    """A worker's job, or a whole program."""

    def run(self, steps: int) -> tuple[float, float]:
        """The seconds that `steps` take, and the latest result."""


def check(work: str, sides: Sides, steps: int = 0, tolerance: float = 1e-4) -> None:
    """Exits unless each side gives the first one's result at each of its next steps.

    Work whose result never changes computes it when it starts, and needs no steps.
    """
    for step in range(1, steps + 1) or [0]:
        results = {name: side.run(min(steps, 1))[1] for name, side in sides.items()}
        first, want = next(iter(results.items()))
        for name, got in results.items():
            if not math.isclose(got, want, rel_tol=tolerance):
                sys.exit(
                    f"{work}, step {step}: {name} gives {got}, but {first} gives {want}; the section was not written"
                )


def steps_in(side: Timed, seconds: float) -> int:
    """How many steps fill a block."""
    steps = 1
    while (taken := side.run(steps)[0]) < seconds / 8:
        steps *= 8
    return max(1, round(steps * seconds / taken))


def take_turns(
    sides: Mapping[str, Timed], rounds: int, block: float = 0, fixed_steps: int = 0, pause: float = 0
) -> dict[str, float]:
    """The seconds of a step on each side. A turn lasts `block` seconds, or else `fixed_steps`.

    The first side's figure is its median. Another's is that times their median ratio in a round,
    which a slow phase of the machine hardly moves.
    """
    steps = {name: fixed_steps or steps_in(side, block) for name, side in sides.items()}
    times: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, side in sides.items():
            time.sleep(pause)
            if max(steps.values()) > 1:
                side.run(1)  # The last side has emptied the caches.
            times[name].append(side.run(steps[name])[0] / steps[name])
    first = next(iter(times.values()))
    ratios = {name: statistics.median(a / b for a, b in zip(own, first, strict=True)) for name, own in times.items()}
    return {name: float(f"{statistics.median(first) * ratio:.5g}") for name, ratio in ratios.items()}
