"""A worker's end of the line protocol that `harness/workers.py` describes."""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# What the files' shapes do not give. The Rust workers have the same.
HEADS, LEARNING_RATE = 4, 1e-3


@dataclass
class Job:
    """Work that can be repeated."""

    step: Callable[[], object]
    # The number on which all sides must agree.
    result: Callable[[], float]
    memory: Callable[[], list[int]] = list
    # Waits for the last step, within the timed block.
    wait: Callable[[], object] = lambda: None


def checksum(values: np.ndarray) -> float:
    """A sum that depends on each value's place. It avoids BLAS, whose threads would go on spinning."""
    return float(np.sum(values.ravel() * (np.arange(values.size) % 7 + 1.0)))


def serve(version: str, *makers: Callable[..., Job]) -> None:
    """Answers requests until the input ends. A maker's name is the kind of job that it makes."""
    kinds = {maker.__name__: maker for maker in makers}
    jobs: list[Job] = []

    def answer(request: str, *words: str) -> object:
        if request == "version":
            return version
        if request == "new":
            jobs.append(kinds[words[0]](*words[1:]))
            return len(jobs) - 1
        job = jobs[int(words[0])]
        if request == "memory":
            return job.memory()
        step, begun = job.step, time.perf_counter()
        for _ in range(int(words[1])):
            step()
        job.wait()
        return time.perf_counter() - begun, job.result()

    for line in sys.stdin:
        print(json.dumps(answer(*line.rstrip("\n").split("\t"))), flush=True)
