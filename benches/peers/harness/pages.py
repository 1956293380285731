"""Writes the tables between their marks in the manual."""

import re
import sys

from . import chart, tables
from .libraries import ROOT
from .results import Run

PAGES = ["README.md", "docs/performance.md", "docs/threads.md", "docs/sweep.md", "benches/README.md"]
MARKED = re.compile(r"(<!-- compare\.py: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def blocks(native: Run, avx2: Run) -> dict[str, str]:
    """The text for each mark that the results can fill."""
    texts = {"machines": tables.machines(native, avx2), "targets": tables.targets(native, avx2)}
    for name, section in native.items():
        texts |= {write.__name__: write(section["figures"]) for write in tables.TABLES.get(name, [])}
    if "steps" in native and "memory" in native:
        texts["headline"] = tables.headline(native)
    return texts


def write(native: Run, avx2: Run) -> None:
    """Rewrites the pages and the chart."""
    texts, pages = blocks(native, avx2), {ROOT / name: (ROOT / name).read_text() for name in PAGES}
    if lost := texts.keys() - {mark[2] for page in pages.values() for mark in MARKED.finditer(page)}:
        sys.exit(f"no page has a mark for {', '.join(sorted(lost))}; restore `<!-- compare.py: NAME -->` and its end")
    for path, page in pages.items():
        path.write_text(MARKED.sub(lambda m: f"{m[1]}\n{texts[m[2]]}\n\n{m[3]}" if m[2] in texts else m[0], page))
    drawn = [native[name]["figures"] for name in ["steps", "gpt2"] if name in native]
    chart.draw({work: times for figures in drawn for work, times in figures.items()}, ROOT / "docs/performance.svg")
