"""Each library runs in a process of its own, which answers lines of tab-separated words with JSON.

| Request | Answer |
|---|---|
| `version` | The library's name and version |
| `new KIND ARGUMENT...` | The number of a new job |
| `run JOB STEPS` | The seconds that the steps took, and the job's latest result |
| `memory JOB` | Byte counts of one step |
"""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


class Worker:
    """A process that is held to `threads` cores."""

    def __init__(self, command: Sequence[str], environment: dict[str, str], threads: int) -> None:
        cores = sorted(os.sched_getaffinity(0))[-threads:]
        if len(cores) < threads:
            sys.exit(f"this section needs {threads} cores, and the process may use {len(cores)}; name the others")
        pools = ["NDSPACE_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"]
        self.name = " ".join(command)
        self.process = subprocess.Popen(
            ["taskset", "--cpu-list", ",".join(map(str, cores)), *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment | dict.fromkeys(pools, str(threads)),
        )

    def ask(self, *words: object) -> Any:
        """Sends a request and waits for its answer."""
        assert self.process.stdin and self.process.stdout
        print(*words, sep="\t", file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"{self.name} ended with status {self.process.wait()} on: {' '.join(map(str, words))}")
        return json.loads(answer)

    def new(self, *words: object) -> "Side":
        """Starts a job."""
        return Side(self, self.ask("new", *words))

    def resident(self, key: str = "VmRSS") -> int:
        """A figure of the process's status in bytes, once it has started."""
        self.ask("version")
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{key}:")[2].split()[0]) * 1024

    def forget_peak(self) -> None:
        """Lowers `VmHWM` to what is resident now."""
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")

    def close(self) -> None:
        """Ends the process."""
        self.process.communicate()


@dataclass
class Side:
    """One library's job in a comparison."""

    worker: Worker
    job: int

    def run(self, steps: int) -> tuple[float, float]:
        """The seconds that `steps` take, and the latest result."""
        seconds, result = self.worker.ask("run", self.job, steps)
        return seconds, result

    def memory(self) -> list[int]:
        """Byte counts, which depend on the library."""
        return self.worker.ask("memory", self.job)
