"""The chart of steps and tokens."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from .results import Figures
from .tables import duration
from .targets import MODEL_NAMES, PEERS

OURS, THEIRS = "#1f6fb2", "#b4b9bf"
# Text stays text, and the same figures give the same file.
STYLE: dict[Any, object] = {"svg.fonttype": "none", "svg.hashsalt": "ndspace", "font.size": 9}


def draw(figures: Figures, file: Path) -> None:
    """A panel for each model, with a bar for each library's time."""
    sides = ["ndspace", *PEERS]
    with matplotlib.rc_context(STYLE):
        chart = Figure(figsize=(9, 4), layout="constrained")
        chart.suptitle("Time on one thread; shorter is better, and each panel has its own scale")
        for n, (model, times) in enumerate(figures.items()):
            panel = chart.add_subplot(2, 3, n + 1)
            lengths = [times.get(side, 0) for side in sides]
            bars = panel.barh(sides, lengths, color=[OURS] + [THEIRS] * len(PEERS))
            panel.bar_label(bars, [duration(length) if length else "not run" for length in lengths], padding=3)
            unit = "a token" if model == "distilgpt2" else "a step"
            panel.set_title(f"{MODEL_NAMES[model]}, {unit}", loc="left", fontsize=9, fontweight="bold")
            panel.set(xlim=(0, 1.35 * max(lengths)), xticks=[], frame_on=False)
            panel.tick_params(length=0)
            panel.invert_yaxis()
        chart.savefig(file, metadata={"Date": None, "Creator": None} if file.suffix == ".svg" else None)
