"""How a stage reports: as marked lines of JSON among its output, which `supervisor.py` reads at once."""

import json
from typing import Literal, TypedDict

MARK = "record: "

Status = Literal["passed", "failed", "timed out", "not run", "unfinished"]
# Seconds a step, bytes or ratios, by work and then by side.
Figures = dict[str, dict[str, float]]


class StageResult(TypedDict):
    """What came of one stage."""

    status: Status
    seconds: float
    note: str
    failures: list[str]
    figures: Figures


class KitResults(TypedDict):
    """The whole of `results.json`."""

    commit: str
    optimised: bool
    tiny: bool
    # The card, its driver, cuBLAS, the CPU and PyTorch, as far as the stages have found them.
    machine: dict[str, str]
    stages: dict[str, StageResult]


def is_simulated(machine: dict[str, str]) -> bool:
    """Whether the card is the simulated driver's."""
    return machine.get("card", "").startswith("Simulated")


def record(kind: str, value: object) -> None:
    """Sends one record."""
    print(MARK + json.dumps([kind, value], ensure_ascii=False), flush=True)


def fact(name: str, value: str) -> None:
    """Something about the machine."""
    record("machine", {name: value})


def figures(work: str, sides: dict[str, float]) -> None:
    """One row of a table."""
    record("figures", {work: sides})


def progress(note: str) -> None:
    """What has been shown so far. A stage that never says so does not pass."""
    record("progress", note)


def failure(what: str) -> None:
    """Fails the stage, which may go on."""
    record("failure", what)


def not_run(reason: str) -> None:
    """Says that the stage has not shown what it is for."""
    record("not run", reason)
