"""The project's speed targets, each as a ratio that one section measures."""

from collections.abc import Iterator
from statistics import geometric_mean
from typing import NamedTuple

from .results import Figures
from .sections import BUFFER_SIZES, FORMS, LARGE_SHAPE, LIVE_BUFFERS, MLP_SHAPES, ODD_SHAPES

PEERS = ["PyTorch", "torch.compile", "JAX", "candle", "burn"]
MODEL_NAMES = {
    "regression": "Regression 10→1",
    "mlp": "MLP 784-256-128-10",
    "cnn": "Small CNN",
    "lstm": "LSTM",
    "transformer": "Small transformer",
    "distilgpt2": "distilgpt2",
}


class Verdict(NamedTuple):
    """A row of the table of targets."""

    work: str
    target: str
    measured: str
    met: bool


def fastest_peer(times: dict[str, float]) -> tuple[str, float]:
    """Its name, and its time over ours."""
    name = min((peer for peer in PEERS if peer in times), key=times.__getitem__)
    return name, times[name] / times["ndspace"]


def worst(figures: Figures, works: list[str], *peers: str) -> float:
    """The lowest of the peers' times over ours."""
    return min(figures[work][peer] / figures[work]["ndspace"] for work in works for peer in peers)


def at_least(work: str, least: float, peer: str, ratio: float) -> Verdict:
    """A target for our speed over a peer's."""
    return Verdict(work, f"{least:g}× {peer}", f"{ratio:.2f}×", ratio >= least)


def steps(figures: Figures) -> Iterator[Verdict]:
    """The LSTM has no target."""
    for model, least in [("mlp", 1.6), ("regression", 10), ("cnn", 1.3), ("transformer", 1.3)]:
        peer, ratio = fastest_peer(figures[model])
        verdict = at_least(f"{MODEL_NAMES[model]} step", least, "the fastest peer", ratio)
        yield verdict._replace(measured=f"{verdict.measured} {peer}")


def gpt2(figures: Figures) -> Iterator[Verdict]:
    """Either bound will do."""
    times = figures["distilgpt2"]
    (peer, ratio), share = fastest_peer(times), times["read"] / times["ndspace"]
    target = "1.2× the faster peer, or 85% of memory bandwidth"
    yield Verdict("A token of distilgpt2", target, f"{ratio:.2f}× {peer}, {share:.0%}", ratio >= 1.2 or share >= 0.85)


def half(figures: Figures) -> Iterator[Verdict]:
    """Half the bytes can at best double the rate."""
    yield at_least("A token of distilgpt2 from `bf16`", 1.7, "our `f32`", worst(figures, ["distilgpt2"], "ndspace f32"))


def matmul(figures: Figures) -> Iterator[Verdict]:
    """Each by its worst shape and form."""
    for name, shapes in [("the MLP's shapes", MLP_SHAPES), ("odd sizes", ODD_SHAPES), ("1024³", [LARGE_SHAPE])]:
        works = [f"{shape} {form}" for shape in shapes for form in FORMS]
        yield at_least(f"Matmul, {name}", 0.95, "MKL", worst(figures, works, "MKL"))
    share = worst(figures, [f"{LARGE_SHAPE} {form}" for form in FORMS], "peak")
    yield Verdict("Matmul, 1024³", "85% of the FMA peak", f"{share:.0%}", share >= 0.85)


def elementwise(figures: Figures) -> Iterator[Verdict]:
    """The chain is judged twice, since glibc's settings decide most of it."""
    yield at_least("`&a + &b`, 100 elements", 1, "ndarray", worst(figures, ["add"], "ndarray", "ndarray, tuned"))
    for peer, name in [("ndarray", "ndarray"), ("ndarray, tuned", "ndarray on a tuned glibc")]:
        yield at_least("A chain of 64 ops, 16 M elements", 3, name, worst(figures, ["chain"], peer))


def fused(figures: Figures) -> Iterator[Verdict]:
    """Memory is judged by what is resident."""
    work = "Eight fused ops, 6 M elements"
    yield at_least(work, 0.8, "a plain loop", worst(figures, ["sqrt"], "loop"))
    yield at_least(f"{work}, with `exp` or `tanh`", 1, "a plain loop", worst(figures, ["exp", "tanh"], "loop"))
    ratio = figures["resident"]["ndspace"] / figures["resident"]["result"]
    yield Verdict(f"{work}, memory", "At most 1.02× the result", f"{ratio:.3f}×", ratio <= 1.02)
    yield at_least("The chain of 64 ops, fused", 4, "ndarray on a tuned glibc", worst(figures, ["chain"], "ndarray"))


def allocation(figures: Figures) -> Iterator[Verdict]:
    """Each by its worst size."""
    for live in LIVE_BUFFERS:
        small, *large = (f"{size} {live}" for size in BUFFER_SIZES)
        ratio = worst(figures, large, "glibc", "mimalloc")
        yield at_least(f"Allocate and free 4 KiB and up, {live:,} live", 1, "glibc and mimalloc", ratio)
        yield at_least(
            f"Allocate and free 64 bytes, {live:,} live", 0.5, "mimalloc", worst(figures, [small], "mimalloc")
        )


def sweep_ratios(figures: Figures) -> dict[str, float]:
    """PyTorch's time over ours for each case, the worst first."""
    ratios = {work: times["PyTorch"] / times["ndspace"] for work, times in figures.items()}
    return dict(sorted(ratios.items(), key=lambda pair: pair[1]))


def sweep(figures: Figures) -> Iterator[Verdict]:
    """A user meets the worst case, not the mean."""
    ratios = list(sweep_ratios(figures).values())
    yield at_least("The sweep's geometric mean", 1.5, "PyTorch", geometric_mean(ratios))
    yield at_least("The sweep's worst case", 0.8, "PyTorch", ratios[0])


def threads(figures: Figures) -> Iterator[Verdict]:
    """MKL's gain on the product shows what the machine allows."""
    mkl = figures["matmul"]["PyTorch 1"] / figures["matmul"]["PyTorch 2"]
    for work, name in [("matmul", "1024³ matmul"), ("cnn", "CNN step")]:
        gain = figures[work]["ndspace 1"] / figures[work]["ndspace 2"]
        measured = f"{gain:.2f}× (MKL {mkl:.2f}×)"
        yield Verdict(f"Two threads over one, {name}", "1.8×, or MKL's gain if less", measured, gain >= min(1.8, mkl))


def drift(figures: Figures) -> Iterator[Verdict]:
    """Denormal moments or a fragmented block would show here."""
    ratio = figures["mlp"]["5000"] / figures["mlp"]["100"]
    yield Verdict("The MLP's step 5,000 over step 100", "At most 1.05× the time", f"{ratio:.2f}×", ratio <= 1.05)


JUDGES = {
    judge.__name__: judge
    for judge in [steps, gpt2, half, matmul, elementwise, sweep, fused, allocation, threads, drift]
}
