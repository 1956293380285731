"""Times and weighs a training step in ndspace, PyTorch and candle, and prints Markdown tables.

python benches/peers/compare.py [--rounds N] [MODEL ...]

All sides start from the same weights and batches, and must agree on the first losses. They then
take turns on one core, a short block each, so that a noisy machine slows all of them alike.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path

import models
import torch

HERE = Path(__file__).parent
BLOCK_SECONDS = 0.05
MODELS = ["mlp", "cnn", "lstm", "transformer", "deep"]


class Rust:
    """A library in a process of its own."""

    def __init__(self, library: str, model: str, file: Path) -> None:
        command = [str(HERE / "target/release/ndspace-peers"), library, model, str(file)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, request: object) -> list[float]:
        """Sends a line and parses the answer."""
        assert self.process.stdin and self.process.stdout
        print(request, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def run(self, steps: int) -> list[float]:
        """The seconds that `steps` take, and the last loss."""
        return self.ask(steps)

    def memory(self) -> list[float]:
        """Byte counts, which depend on the library."""
        return self.ask("memory")


class Torch:
    """PyTorch, in this process."""

    def __init__(self, step: Callable[[], float]) -> None:
        self.step = step

    def run(self, steps: int) -> list[float]:
        """The seconds that `steps` take, and the last loss."""
        begun = time.perf_counter()
        losses = [self.step() for _ in range(steps)]
        return [time.perf_counter() - begun, losses[-1]]

    def memory(self) -> list[float]:
        """The most bytes that PyTorch's allocator holds in a step, beyond those held before it."""
        with torch.profiler.profile(profile_memory=True) as profile:
            self.step()
        events = profile.profiler.kineto_results.events()
        changes = sorted((e.start_ns(), e.nbytes()) for e in events if e.name() == "[memory]")
        return [max(accumulate(change for _, change in changes))]


Side = Rust | Torch


def sides(model: str, file: Path) -> dict[str, Side]:
    """Everything that runs `model`, ndspace first."""
    if model == "deep":
        return {"ndspace": Rust("ndspace", "deep", file), "recomputed": Rust("ndspace", "deep-recomputed", file)}
    result: dict[str, Side] = {name: Rust(name, model, file) for name in ["ndspace", "no-workspace", "candle"]}
    result["PyTorch"] = Torch(models.trainer(model, file))
    if model == "cnn":
        result["PyTorch, channels last"] = Torch(models.trainer(model, file, channels_last=True))
    return result


def measure(model: str, everyone: dict[str, Side], rounds: int) -> dict[str, list[float]]:
    """The seconds per step in each round."""
    for step in range(5):
        latest = {name: side.run(1) for name, side in everyone.items()}
        for name, (_, loss) in latest.items():
            if abs(loss / latest["ndspace"][1] - 1) > 1e-3:
                raise SystemExit(f"{model}, step {step}: {name} disagrees with ndspace: {latest}")
    block = {name: max(1, round(BLOCK_SECONDS / seconds)) for name, (seconds, _) in latest.items()}
    times: dict[str, list[float]] = {name: [] for name in everyone}
    for _ in range(rounds):
        for name, side in everyone.items():
            times[name].append(side.run(block[name])[0] / block[name])
    return times


def main() -> None:
    """Builds the Rust side, then measures each model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help=", ".join(MODELS))
    parser.add_argument("--rounds", type=int, default=15)
    flags = parser.parse_args()
    subprocess.run(["cargo", "build", "--quiet", "--release"], cwd=HERE, check=True)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    print(f"PyTorch {torch.__version__}, {torch.backends.cpu.get_cpu_capability()}\n")
    print("| Model | Side | Best ms | Median ms | Over ndspace | KiB |\n|---|---|---|---|---|---|")
    for model in flags.models:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "problem.safetensors")
            models.write_problem(model, file)
            everyone = sides(model, file)
            times = measure(model, everyone, flags.rounds)
        for name, side in everyone.items():
            ratio = statistics.median(a / b for a, b in zip(times[name], times["ndspace"], strict=True))
            best, median = 1e3 * min(times[name]), 1e3 * statistics.median(times[name])
            memory = "" if name == "no-workspace" else " / ".join(f"{n / 1024:,.0f}" for n in side.memory())
            print(f"| {model} | {name} | {best:.2f} | {median:.2f} | {ratio:.2f} | {memory} |", flush=True)
    print("\nKiB: capacity / peak live / sum of allocations / gradients for ndspace, the peak for a peer.")


if __name__ == "__main__":
    main()
