"""Markdown tables, and the numbers in their cells."""

from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table with these cells."""
    first, *rest = (f"| {' | '.join(row)} |" for row in [header, *rows])
    return "\n".join([first, "|---" * len(header) + "|", *rest])


def duration(seconds: float) -> str:
    """Three digits and a unit."""
    seconds = float(f"{seconds:.3g}")
    scale, unit = next(pair for pair in [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (0, "ns")] if seconds >= pair[0])
    return f"{seconds / (scale or 1e-9):#.3g}".rstrip(".") + f" {unit}"


def size(count: float) -> str:
    """Bytes in the largest unit that fits."""
    scale, unit = next(pair for pair in [(1 << 20, "MiB"), (1 << 10, "KiB"), (1, "bytes")] if max(count, 1) >= pair[0])
    return f"{count / scale:.{4 if count / scale >= 999.5 else 3}g} {unit}"


def factor(ratio: float) -> str:
    """A ratio to about three digits, in bold if it is below 1."""
    text = f"{ratio:.{2 if ratio < 10 else 1 if ratio < 100 else 0}f}×"
    return f"**{text}**" if round(ratio, 2) < 1 else text
