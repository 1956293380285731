"""The figures as Markdown."""

from collections.abc import Callable
from statistics import geometric_mean

from .cells import duration, factor, size, table
from .results import Figures, Run
from .sections import FORMS, FUSED_FUNCTIONS, LARGE_SHAPE, LIVE_BUFFERS, operations
from .targets import JUDGES, MODEL_NAMES, PEERS, fastest_peer, sweep_ratios


def over(times: dict[str, float], side: str) -> str:
    """A side's time over ours."""
    if side not in times:
        return "–"
    return factor(times[side] / times["ndspace"])


def against(figures: Figures, first: str, names: dict[str, str], sides: dict[str, str]) -> str:
    """Our time for each piece of work, and each other side's over it."""
    rows = ([names[work], duration(t["ndspace"]), *(over(t, side) for side in sides)] for work, t in figures.items())
    return table([first, "ndspace", *sides.values()], rows)


def steps(figures: Figures) -> str:
    """A step in each library."""
    return against(figures, "Model", MODEL_NAMES, {peer: f"{peer} takes" for peer in PEERS})


def gains(figures: Figures) -> str:
    """The lead over the fastest peer, as a product of two factors."""
    rows = []
    for model, times in figures.items():
        kernels = fastest_peer(times)[1] * times["ndspace"] / times["no workspace"]
        cells = [over(times, fastest_peer(times)[0]), factor(kernels), over(times, "no workspace")]
        rows.append([MODEL_NAMES[model], *cells, over(times, "no workspace, tuned")])
    header = ["Model", "Over the fastest peer", "From kernels", "From the workspace", "From it, if glibc is tuned"]
    return table(header, rows)


def memory(figures: Figures) -> str:
    """The bytes of a step, and of a deep model's."""
    rows, peers = [], [peer for peer in PEERS if peer in figures["mlp"]]
    for model in filter(figures.__contains__, MODEL_NAMES):
        counts = figures[model]
        ours = counts["capacity"] + counts["gradients"]
        cells = [f"{counts[key] / 1024:,.0f}" for key in ["capacity", "live", "sum", *peers]]
        total = f"**{ours / 1024:,.0f}**" if ours > min(map(counts.__getitem__, peers)) else f"{ours / 1024:,.0f}"
        rows.append([MODEL_NAMES[model], *cells[:3], total, *cells[3:]])
    header = ["Model", "Capacity", "Peak live", "Sum of allocations, as ND4J needs", "Capacity and `Grads`"]
    (kept, dropped), (plain, recomputed) = (figures[f"recompute, {what}"].values() for what in ["bytes", "time"])
    return (
        f"{table([*header, *peers], rows)}\n\n"
        f"With each of 24 blocks in `Recompute`, the transformer needs {dropped / kept:.2f} of its memory, and takes "
        f"{recomputed / plain:.2f}× the time.\n[A budget](budget.md#figures) needs no such edit."
    )


def resident(figures: Figures) -> str:
    """The growth of each Rust library's process."""
    rows, peers = [], ["candle", "burn"]
    for model, name in MODEL_NAMES.items():
        if counts := figures.get(f"{model}, resident"):
            rows.append([name, size(counts["ndspace"]), *(over(counts, peer) for peer in peers)])
    return table(["Model", "ndspace", *(f"{peer} takes" for peer in peers)], rows)


def gpt2(figures: Figures) -> str:
    """The time of a token, and the rate at which it reads the weights."""
    times = figures["distilgpt2"]
    names = {"no workspace": "ndspace without a workspace", "read": f"A plain read of {size(times['bytes'])}"}
    rows = (
        [names.get(side, side), duration(seconds), over(times, side), f"{times['bytes'] / seconds / 1e9:.1f}"]
        for side, seconds in times.items()
        if side != "bytes"
    )
    return table(["Side", "A token", "Over ndspace", "GB/s"], rows)


def half(figures: Figures) -> str:
    """The time of a token, by the type of the weights."""
    times, rows = figures["distilgpt2"], []
    for side, seconds in times.items():
        program, _, stored = side.partition(" ")
        rows.append([program, f"`{stored or 'bf16'}`", duration(seconds), over(times, side)])
    return table(["Program", "Weights", "A token", "Over ndspace from `bf16`"], rows)


def few_rows(figures: Figures) -> str:
    """Our time and MKL's over it, by shape and form."""
    rows = []
    for shape in dict.fromkeys(work.split()[0] for work in figures):
        both = (figures[f"{shape} {form}"] for form in FORMS[:2])
        rows.append([shape, *(cell for times in both for cell in [duration(times["ndspace"]), over(times, "MKL")])])
    return table(["m×k×n", "A B", "MKL takes", "A Bᵀ", "MKL takes"], rows)


def matmul(figures: Figures) -> str:
    """GFLOP/s by shape and form."""

    def cell(shape: str, form: str) -> str:
        times = figures[f"{shape} {form}"]
        ours, *peers = (round(operations(shape) / times[side] / 1e9) for side in ["ndspace", "MKL", "NumPy"])
        return " / ".join([f"**{ours}**" if ours < max(peers) else str(ours), *map(str, peers)])

    shapes = dict.fromkeys(work.split()[0] for work in figures)
    peak = operations(LARGE_SHAPE) / min(figures[f"{LARGE_SHAPE} {form}"]["peak"] for form in FORMS) / 1e9
    rows = ([shape, *(cell(shape, form) for form in FORMS)] for shape in shapes)
    return f"{table(['m×k×n', 'A B', 'A Bᵀ', 'Aᵀ B', 'Aᵀ Bᵀ'], rows)}\n\nThe core's FMA peak is {peak:.0f} GFLOP/s."


def elementwise(figures: Figures) -> str:
    """The sum and the chains."""
    names = {"add": "`&a + &b`, 100 elements", "chain": "The chain", "chain in place": "The chain, in place"}
    sides = {
        "ndarray": "ndarray takes",
        "ndarray, tuned": "On a tuned glibc",
        "no workspace": "ndspace without a workspace",
    }
    return against(figures, "Work", names, sides)


def sweep(figures: Figures) -> str:
    """Each op's cases together."""
    ratios = sweep_ratios(figures)
    ops: dict[str, list[float]] = {"All": list(ratios.values())}
    for work, ratio in ratios.items():
        ops.setdefault(work.split()[0], []).append(ratio)
    rows = ([op, str(len(own)), *map(factor, [own[0], geometric_mean(own), own[-1]])] for op, own in ops.items())
    return table(["Op", "Cases", "Worst", "Geometric mean", "Best"], rows)


def losses(figures: Figures) -> str:
    """The cases of the sweep in which PyTorch is faster."""
    worst_first = {work: figures[work] for work, ratio in sweep_ratios(figures).items() if round(ratio, 2) < 1}
    return against(worst_first, "Case", {work: work for work in worst_first}, {"PyTorch": "PyTorch takes"})


def fused(figures: Figures) -> str:
    """The times, and the memory as a multiple of the result's."""
    names = {name: f"Eight ops, with `{name}`" for name in FUSED_FUNCTIONS} | {"chain": "The chain"}
    sides = {
        "op by op": "Op by op, it takes",
        "loop": "A plain loop",
        "ndarray": "ndarray on a tuned glibc",
        "ndarray in place": "The same, in place",
    }
    rows = (
        [name, *(f"{figures[kind][side] / figures[kind]['result']:.3f}×" for side in ["ndspace", "op by op"])]
        for kind, name in [("live", "The workspace's peak"), ("resident", "The rise in resident memory")]
    )
    memory = table([f"Eight ops, over their result of {size(figures['live']['result'])}", "Fused", "Op by op"], rows)
    return f"{against({work: figures[work] for work in names}, 'Work', names, sides)}\n\n{memory}"


def allocation(figures: Figures) -> str:
    """By size and by the count of live buffers."""

    def cell(times: dict[str, float]) -> str:
        ours, *peers = (f"{seconds * 1e9:.1f}" for seconds in times.values())
        return " / ".join([f"**{ours}**" if times["ndspace"] > min(times.values()) else ours, *peers])

    sizes = dict.fromkeys(int(work.split()[0]) for work in figures)
    rows = ([size(count), *(cell(figures[f"{count} {live}"]) for live in LIVE_BUFFERS)] for count in sizes)
    return table(["Size", *(f"{live:,} live" for live in LIVE_BUFFERS)], rows)


def threads(figures: Figures) -> str:
    """The gain from a second thread."""
    rows = []
    for work, times in figures.items():
        name = f"{MODEL_NAMES[work]} step" if work in MODEL_NAMES else "1024³ matmul"
        ratios = [("ndspace 1", "ndspace 2"), ("PyTorch 1", "PyTorch 2"), ("PyTorch 2", "ndspace 2")]
        rows.append([name, *(factor(times[a] / times[b]) for a, b in ratios)])
    return table(["Work", "Two threads gain", "PyTorch gains", "On two, PyTorch takes"], rows)


def targets(native: Run, avx2: Run) -> str:
    """Each target, with a further column once sections have been held to AVX2."""
    rows = []
    for name, judge in JUDGES.items():
        if name in native:
            held = [verdict.measured for verdict in judge(avx2[name]["figures"])] if name in avx2 else []
            for n, (*cells, met) in enumerate(judge(native[name]["figures"])):
                rows.append([*map(str, cells), "yes" if met else "**no**", *[held[n] if held else "–"] * bool(avx2)])
    return table(["Work", "Target", "Measured", "Met", *["Held to AVX2"] * bool(avx2)], rows)


def headline(native: Run) -> str:
    """The README's table."""
    rows = []
    for model, times in native["steps"]["figures"].items():
        counts = native["memory"]["figures"].get(model)
        ours = [duration(times["ndspace"]), size(counts["capacity"]) if counts else "–"]
        rows.append([MODEL_NAMES[model], *ours, *(over(times, peer) for peer in PEERS)])
    return table(["Model", "Step", "Workspace", f"{PEERS[0]} takes", *PEERS[1:]], rows)


def machines(native: Run, avx2: Run) -> str:
    """The machine and the peers. If the sections ran on several machines, it says which ran where."""
    sections = native | {f"{name} held to AVX2": section for name, section in avx2.items()}
    places: dict[str, list[str]] = {}
    for name, section in sections.items():
        places.setdefault(section["machine"], []).append(name)
    lines = [f"- {place}{'' if len(places) == 1 else ': ' + ', '.join(names)}." for place, names in places.items()]
    versions = {version for section in sections.values() for version in section["versions"]}
    lines.append(f"- Peers: {', '.join(sorted(versions, key=str.lower))}.")
    return "\n".join(lines)


# The tables that each section's figures fill.
TABLES: dict[str, list[Callable[[Figures], str]]] = {
    "steps": [steps, gains],
    "memory": [memory, resident],
    "sweep": [sweep, losses],
    **{write.__name__: [write] for write in [gpt2, half, matmul, few_rows, elementwise, fused, allocation, threads]},
}
