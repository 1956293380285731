"""Fine-tunes distilgpt2 here and in PyTorch, and rewrites the figures of docs/finetuning.md.

finetune.py [memory] [time] [moments]   measures the parts that are named, or all
finetune.py moments-1                   as `moments`, with one row a step, for a slow machine

`memory` gives the peaks and the first losses, `time` a step's duration, and `moments` the losses of
100 steps with each kind of moments. Every run is a process of its own, on one thread.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from harness import machine
from harness.libraries import ROOT, TUNED_MALLOC
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

HERE, MIB = Path(__file__).resolve().parent, 1 << 20
RESULTS = HERE / "finetune.json"
BATCH, CONTEXT, LR, STEPS, ROUNDS, LONG = 4, 128, "5e-5", 4, 2, 100
# With this, glibc gives back every array that is freed.
RETURNING_MALLOC = {"GLIBC_TUNABLES": "glibc.malloc.mmap_threshold=65536"}
ALL, EIGHT_BIT, USUAL = "ndspace, all weights", "ndspace, 8-bit moments", "PyTorch, the usual loop"
TUNED = "PyTorch, the usual loop on a tuned glibc"
OURS = {
    ALL: [],
    EIGHT_BIT: ["--moments", "8bit"],
    "ndspace, rank-8 LoRA on `bf16`": ["--lora", "8", "--frozen", "bf16"],
}
THEIRS = {
    USUAL: ("usual", {}),
    TUNED: ("usual", TUNED_MALLOC),
    "PyTorch, saving memory": ("least", RETURNING_MALLOC),
    "PyTorch, saving memory, rank-8 LoRA on `f32`": ("lora", RETURNING_MALLOC),
}

Row = dict[str, Any]


class Job:
    """The model and the text that every side trains on."""

    def __init__(self, scratch: Path) -> None:
        command = ["cargo", "build", "--release", "--example", "finetune", "--message-format=json"]
        lines = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
        self.program = [built for line in lines if (built := json.loads(line).get("executable"))][-1]
        files = ["config.json", "model.safetensors", "tokenizer.json"]
        self.weights = snapshot_download("distilbert/distilgpt2", allow_patterns=files)
        self.tokens = scratch / "ids.npy"
        # The language reference that comes with Python, without its line breaks.
        text = " ".join(" ".join(dict.fromkeys(topics.values())).split())[:300_000]
        ids = Tokenizer.from_file(f"{self.weights}/tokenizer.json").encode(text).ids
        np.save(self.tokens, np.reshape(ids[: LONG * BATCH * (CONTEXT + 1)], [LONG * BATCH, CONTEXT + 1]))

    def run(self, side: str, steps: int, batch: int = BATCH) -> tuple[list[Row], int]:
        """Each step's figures, and the peak resident bytes as the system counts them."""
        if side in OURS:
            command = [self.program, "--weights", self.weights, "--tokens", str(self.tokens), "--json", *OURS[side]]
            command += ["--batch", str(batch), "--steps", str(steps), "--lr", LR, "--budget", "48MiB"]
            environment = {"NDSPACE_THREADS": "1"}
        else:
            way, environment = THEIRS[side]
            worker = str(HERE / "python/torch_finetune.py")
            command = [sys.executable, worker, self.weights, str(self.tokens), way, str(steps), LR]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as process:
            rows = [json.loads(line) for line in process.stdout or []]
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            sys.exit(f"{command!r} failed")
        return rows, usage.ru_maxrss << 10


def memory(job: Job) -> Row:
    """The peak of each side beyond its imports, and its losses."""
    runs = {side: job.run(side, STEPS) for side in [*OURS, *THEIRS]}
    return {
        side: {"peak": peak - rows[0].get("imports", 0), "losses": [row["loss"] for row in rows]}
        for side, (rows, peak) in runs.items()
    }


def time(job: Job) -> Row:
    """The median step after the first, of all weights and of PyTorch's usual loop, which take turns."""
    turns = [{side: job.run(side, STEPS)[0][1:] for side in [ALL, USUAL, TUNED]} for _ in range(ROUNDS)]
    return {side: statistics.median(row["seconds"] for turn in turns for row in turn[side]) for side in turns[0]}


def moments(job: Job, batch: int = BATCH) -> Row:
    """The losses of a long run, which sees no row twice."""
    losses = {side: [row["loss"] for row in job.run(side, LONG, batch)[0]] for side in [ALL, EIGHT_BIT]}
    return {"batch": batch, **losses}


def report(figures: dict[str, Row]) -> str:
    """What has been measured, in Markdown."""
    parts = []
    if peaks := figures.get("memory"):
        lines = [f"| Run | Peak | Loss at step {STEPS} |", "|---|---|---|"]
        lines += [f"| {side} | {row['peak'] / MIB:,.0f} MiB | {row['losses'][-1]:.4f} |" for side, row in peaks.items()]
        gap = max(abs(a - b) for a, b in zip(peaks[ALL]["losses"], peaks[USUAL]["losses"], strict=True))
        parts += ["\n".join(lines), f"With all weights, no step's loss differs from PyTorch's by more than {gap:.0e}."]
    if times := figures.get("time"):
        parts.append(
            f"A step with all weights takes {times[ALL]:.2f} s. PyTorch's usual loop takes "
            f"{times[USUAL] / times[ALL]:.2f}× that,\nor {times[TUNED] / times[ALL]:.2f}× on a tuned glibc."
        )
    if long := figures.get("moments"):
        full, small = long[ALL], long[EIGHT_BIT]
        gap = max(abs(b / a - 1) for a, b in zip(full, small, strict=True))
        parts.append(
            f"In {LONG} steps of {long['batch']} × {CONTEXT} tokens, the last loss is {full[-1]:.4f} with `f32` moments "
            f"and {small[-1]:.4f} with 8-bit ones.\nAt no step do the two differ by more than {gap:.2%}."
        )
    return "\n\n".join([*parts, f"Measured on the {machine.link(machine.describe())}."])


def main() -> None:
    """Measures, and keeps the figures of the other parts."""
    parts: dict[str, Callable[[Job], Row]] = {"memory": memory, "time": time, "moments": moments}
    names = sys.argv[1:] or list(parts)
    parts["moments-1"] = lambda job: moments(job, 1)
    if not set(names) <= set(parts):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        job = Job(Path(scratch))
        measured = {name.removesuffix("-1"): parts[name](job) for name in names}
    figures = (json.loads(RESULTS.read_text()) if RESULTS.exists() else {}) | measured
    RESULTS.write_text(json.dumps(figures, indent=1) + "\n")
    page, text = ROOT / "docs/finetuning.md", f"\n\n{report(figures)}\n\n"
    page.write_text(re.sub(r"(?s)(?<=<!-- finetune\.py -->).*?(?=<!-- end -->)", lambda _: text, page.read_text()))


if __name__ == "__main__":
    main()
