"""Steps under budgets, beside PyTorch's ways to save memory: `python benches/peers/budget.py [MODEL...]`.

Each side has a process of its own, and they take turns on one thread. The figures go to
`budget.json`, and from there to the tables and the picture of `docs/budget.md`.
"""

import json
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import matplotlib
from harness import machine
from harness.chart import OURS, STYLE
from harness.libraries import ROOT, TUNED_MALLOC
from matplotlib.figure import Figure

HERE, MIB = Path(__file__).resolve().parent, 1 << 20
RESULTS = HERE / "budget.json"
# For each model: its title, our budgets in MiB, PyTorch's ways, and the rounds.
MODELS: dict[str, tuple[str, list[int], list[str], int]] = {
    "transformer": ("Transformer, 24 blocks", [0, 97, 48, 21, 14], ["eager", "checkpoint", "0.5", "0.1"], 15),
    "resnet18": ("ResNet-18, batch 16", [0, 172], ["eager", "checkpoint"], 5),
    "chain": ("10,000 products of 200×200", [0, 64], ["eager", "checkpoint"], 3),
}
WAYS = {"eager": "PyTorch", "checkpoint": "PyTorch, `checkpoint`"}

Row = dict[str, Any]


class Side:
    """A process that takes a step for each line that it is sent."""

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        pipe, environment = subprocess.PIPE, os.environ | environment
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment)

    def ask(self, request: str = "step") -> Row:
        """The answer to one line."""
        assert self.process.stdin and self.process.stdout
        print(request, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline() or sys.exit(f"{self.process.args!r} failed"))


def our_program() -> str:
    """Builds `benches/budget.rs`."""
    command = ["cargo", "bench", "--bench", "budget", "--no-run", "--message-format=json"]
    lines = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    return [built for line in lines if (built := json.loads(line).get("executable"))][-1]


def measure(model: str, program: str) -> list[Row]:
    """A row for each side. Its time is the median over rounds of its ratio to ours without a budget."""
    _, budgets, ways, rounds = MODELS[model]
    worker = [sys.executable, str(HERE / "python/torch_budget.py"), model]
    ours = [Side([program, "serve", model, str(budget)], {}) for budget in budgets]
    theirs = [Side([*worker, way], TUNED_MALLOC) for way in ways]
    warm_up = [[side.ask(), side.ask()] for side in ours]
    for side in theirs:
        side.ask()
    turns = [[side.ask() for side in ours + theirs] for _ in range(rounds)]
    rows: list[Row] = [
        last | {"budget": budget, "closing": max(step["closing"] for step in first)}
        for budget, first, last in zip(budgets, warm_up, turns[-1], strict=False)
    ]
    rows += [side.ask("memory") | {"way": way} for way, side in zip(ways, theirs, strict=True)]
    for at, (row, side) in enumerate(zip(rows, ours + theirs, strict=True)):
        row["seconds"] = statistics.median(turn[at]["seconds"] for turn in turns)
        row["time"] = statistics.median(turn[at]["seconds"] / turn[0]["seconds"] for turn in turns)
        side.process.communicate()
    rows[0]["machine"] = machine.describe()
    return rows


def table(figures: dict[str, list[Row]]) -> str:
    """All rows, in Markdown."""
    lines = ["| Model | Side | Memory | Resident growth | Time | Planning |", "|---|---|---|---|---|---|"]
    for model, rows in figures.items():
        for at, row in enumerate(rows):
            title = "" if at else f"{MODELS[model][0]}, {row['seconds']:.2f} s"
            memory = f"{(row['held'] + row.get('bookkeeping', 0)) / MIB:,.1f} MiB"
            if "way" in row:
                side = WAYS.get(row["way"], f"PyTorch, `activation_memory_budget` {row['way']}")
                resident, planning = "", ""
            else:
                side = f"ndspace, budget of {row['budget']} MiB" if row["budget"] else "ndspace"
                resident, planning = f"{row['resident'] / MIB:,.1f} MiB", f"{row['closing']:.2f} s"
            lines.append(f"| {title} | {side} | {memory} | {resident} | {row['time']:.2f}× | {planning} |")
    return "\n".join(lines)


def draw(figures: dict[str, list[Row]]) -> None:
    """A panel for each model, with time against memory."""
    with matplotlib.rc_context(STYLE):
        chart = Figure(figsize=(9, 3.2), layout="constrained")
        for n, (model, rows) in enumerate(figures.items()):
            panel = chart.add_subplot(1, len(figures), n + 1)
            series: list[tuple[str, str, str, list[Row]]] = [
                ("ndspace", OURS, "o-", [row for row in rows if "budget" in row]),
                ("PyTorch, and with checkpoint", "#6b7178", "s--", [row for row in rows if row.get("way") in WAYS]),
                ("activation_memory_budget", "#c8781e", "^:", [r for r in rows if r.get("way", "eager") not in WAYS]),
            ]
            for label, colour, style, points in series:
                memory = [(row["held"] + row.get("bookkeeping", 0)) / MIB for row in points]
                panel.plot(memory, [row["time"] for row in points], style, color=colour, label=None if n else label)
            panel.set_title(MODELS[model][0], loc="left", fontsize=9, fontweight="bold")
            panel.set(xlabel="MiB", xlim=(0, None), ylabel=None if n else "Time, against ndspace with no budget")
            panel.spines[["top", "right"]].set_visible(False)
        chart.legend(loc="outside lower center", ncols=3, frameon=False)
        chart.savefig(ROOT / "docs/budget.svg", metadata={"Date": None, "Creator": None})


def main() -> None:
    """Measures the models that are named, or all, and rewrites the page."""
    figures = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    program = our_program()
    figures |= {model: measure(model, program) for model in sys.argv[1:] or MODELS}
    figures = {model: figures[model] for model in MODELS if model in figures}
    RESULTS.write_text(json.dumps(figures, indent=1) + "\n")
    page = ROOT / "docs/budget.md"
    machines: dict[str, list[str]] = {}
    for model, rows in figures.items():
        machines.setdefault(rows[0]["machine"], []).append(MODELS[model][0].partition(", ")[0])
    if len(machines) == 1:
        places = f"Measured on the {machine.link(*machines)}."
    else:
        places = "\n".join(f"- On the {machine.link(at)}: {', '.join(titles)}." for at, titles in machines.items())
    text = f"\n\n{table(figures)}\n\n{places}\n\n"
    page.write_text(re.sub(r"(?s)(?<=<!-- budget\.py -->).*?(?=<!-- end -->)", lambda _: text, page.read_text()))
    draw(figures)


if __name__ == "__main__":
    main()
