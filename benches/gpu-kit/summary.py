"""A run's results as text: one short table for the terminal, and all of them as Markdown."""

from collections.abc import Callable
from textwrap import shorten

from harness.cells import duration, factor, size, table
from records import Figures, KitResults, is_simulated


def why_no_speed(results: KitResults) -> str | None:
    """Why a run's times say nothing about a GPU, if that is so."""
    reasons = {
        "the driver is the simulated one": is_simulated(results["machine"]),
        "the sizes are tiny": results["tiny"],
        "the programs are unoptimised": not results["optimised"],
        "no card was found": "card" not in results["machine"],
    }
    return " and ".join(reason for reason, holds in reasons.items() if holds) or None


def heading(results: KitResults) -> str:
    """The commit and the machine."""
    labels = {"card": "on ", "driver": "driver ", "cublas": "", "peer": "", "cpu": ""}
    facts = (label + results["machine"][name] for name, label in labels.items() if name in results["machine"])
    text = "; ".join([f"Commit {results['commit']}", *facts]) + "."
    return text + (f"\nThis run shows no speed, since {reason}." if (reason := why_no_speed(results)) else "")


def overview(results: KitResults) -> str:
    """A line for each stage."""
    lines = [heading(results), "", f"{'Stage':22}{'Status':11}{'s':>4}"]
    for name, stage in results["stages"].items():
        first, *others = stage["failures"] or [stage["note"]]
        note = shorten(first, 110, placeholder=" …") + f" (and {len(others)} more)" * bool(others)
        lines.append(f"{name:22}{stage['status']:11}{stage['seconds']:4.0f}  {note}".rstrip())
    return "\n".join(lines)


def beside_torch(figures: Figures) -> str:
    """Time and memory on the GPU."""
    sides = {"PyTorch": "PyTorch takes", "no workspace": "Without a workspace"}
    sides = {side: title for side, title in sides.items() if any(side in row for row in figures.values())}
    rows = (
        [work, duration(row["ndspace"]), *(factor(row[side] / row["ndspace"]) for side in sides)]
        + [size(row[side]) if side in row else "–" for side in ["ndspace bytes", "PyTorch bytes"]]
        for work, row in figures.items()
    )
    return table(["Work", "ndspace", *sides.values(), "Our memory", "PyTorch's"], rows)


def loader(figures: Figures) -> str:
    """A step's time by the way that its batch comes."""
    rows = ([work, *map(duration, row.values())] for work, row in figures.items())
    return table(["Batch", "Data on the card", "No worker", "One worker", "Two workers"], rows)


def gains(base: str, unit: str) -> Callable[[Figures], str]:
    """What each of the CPU's settings gains over `base`."""

    def write(figures: Figures) -> str:
        rows = []
        for work, row in figures.items():
            sides = (side.removeprefix("ndspace ") for side in reversed(row) if side.startswith("ndspace "))
            for setting in (side for side in sides if side not in (base, "bytes")):
                ours, theirs = row[f"ndspace {setting}"], row[f"PyTorch {setting}"]
                ratios = [row[f"ndspace {base}"] / ours, row[f"PyTorch {base}"] / theirs, theirs / ours]
                rows.append([work, setting, duration(ours), *map(factor, ratios)])
        return table(["Work", unit, "ndspace", f"Our gain over {base}", "PyTorch's gain", "PyTorch takes"], rows)

    return write


def replicas(figures: Figures) -> str:
    """Throughput over that of one replica."""
    ways = (way.capitalize() for way in next(iter(figures.values())))
    return table(["Model", *ways], ([work, *map(factor, row.values())] for work, row in sorted(figures.items())))


TABLES: dict[str, tuple[str, Callable[[Figures], str]]] = {
    "steps": ("Training steps", beside_torch),
    "ops": ("Ops", beside_torch),
    "loader": ("The loader", loader),
    "threads": ("Threads on the host", gains("1", "Threads")),
    "replicas": ("Replicas on the host", replicas),
    "avx512": ("AVX-512 on the host", gains("AVX2", "Instructions")),
}


def markdown(results: KitResults) -> str:
    """The machine, the stages by their status, and a table for each that has figures."""
    by_status: dict[str, list[str]] = {}
    for name, stage in results["stages"].items():
        by_status.setdefault(stage["status"].capitalize(), []).append(f"`{name}`")
    parts = [heading(results), table(["Status", "Stages"], ([s, ", ".join(names)] for s, names in by_status.items()))]
    for name, (title, write) in TABLES.items():
        if name in results["stages"] and (figures := results["stages"][name]["figures"]):
            parts += [f"### {title}", write(figures)]
    return "\n\n".join(parts)
