"""The stages in their order, and the process that runs one of them."""

import sys
from collections.abc import Callable
from functools import partial

import checks
import speeds
from layout import Mode

Stage = Callable[[Mode], None]

# The stages of a group run side by side, within its seconds. Whatever is timed runs alone.
GROUPS: list[tuple[int, dict[str, Stage]]] = [
    (20, {"machine": checks.card}),
    (
        70,
        {
            "check-cublas": partial(checks.part, "ops,training", True),
            "check-own": partial(checks.part, "ops,training", False),
            "large-batches-cublas": partial(checks.part, "large-batches", True),
            "large-batches-own": partial(checks.part, "large-batches", False),
            "large-arrays": partial(checks.part, "large-arrays", True),
            "two-threads": partial(checks.part, "threads", True),
        },
    ),
    (15, {"out-of-memory": partial(checks.part, "out-of-memory", False)}),
    (
        110,
        {"memcheck-cublas": partial(checks.sanitized, "memcheck", True)}
        | {
            tool: partial(checks.sanitized, tool, False) for tool in ["memcheck", "racecheck", "initcheck", "synccheck"]
        },
    ),
    (100, {"ops": speeds.ops}),
    (90, {"steps": speeds.steps}),
    (25, {"loader": speeds.loader}),
    (60, {"threads": speeds.threads}),
    (40, {"replicas": speeds.replicas}),
    (30, {"avx512": speeds.avx512}),
]
STAGES = {name: stage for _, group in GROUPS for name, stage in group.items()}


def command(name: str, mode: Mode) -> list[str]:
    """What starts a stage."""
    return [sys.executable, __file__, name, *(flag for flag, is_set in mode._asdict().items() if is_set)]


if __name__ == "__main__":
    STAGES[sys.argv[1]](Mode(*(flag in sys.argv[2:] for flag in Mode._fields)))
