"""Checks the inner loops of the product kernels in NVIDIA's machine code for sm_90."""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

PTX = Path(__file__).resolve().parent.parent / "ptx"
FILES = ["attention", "conv", "matmul"]
# These use a value once or twice, so they have nothing to tile.
NOT_TILED = ("attention_merge", "convolve_thin")
MOST_PER_FMA = 2.0
# A loop with fewer FMAs is part of a division or of a function such as exp.
LEAST_FMAS = 64


def disassemble(ptx: Path, tools: Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder) / "kernels.cubin"
        subprocess.run([tools / "ptxas", "-arch", "sm_90", ptx, "-o", cubin], check=True)
        return subprocess.check_output([tools / "nvdisasm", "-c", cubin], text=True)


def loops(listing: str) -> list[list[str]]:
    """The opcodes from each label to a branch back to it, for the innermost loops that multiply."""
    labels: dict[str, int] = {}
    opcodes: list[str] = []
    spans: list[range] = []
    for line in listing.splitlines():
        if label := re.match(r"(\.L_\w+):", line):
            labels[label[1]] = len(opcodes)
        elif instruction := re.match(r"\s*/\*\w+\*/\s+(?:@\S+\s+)?(\w+)", line):
            opcodes.append(instruction[1])
            target = re.search(r"\.L_\w+", line)
            if instruction[1] == "BRA" and target and target[0] in labels:
                span = range(labels[target[0]], len(opcodes))
                if fmas(opcodes[span.start :]) >= LEAST_FMAS and not any(inner.start in span for inner in spans):
                    spans.append(span)
    return [opcodes[span.start : span.stop] for span in spans]


def fmas(opcodes: list[str]) -> int:
    return opcodes.count("FFMA") + opcodes.count("DFMA")


def kernels(listing: str) -> Iterator[tuple[str, str]]:
    """Each kernel's name and code."""
    pieces = re.split(r"^\.text\.(\w+):$", listing, flags=re.MULTILINE)
    return zip(pieces[1::2], pieces[2::2], strict=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path, help="the folder of ptxas and nvdisasm")
    tools = parser.parse_args().tools
    problems = []
    for file in FILES:
        found = sorted(kernels(disassemble(PTX / f"{file}.ptx", tools)))
        if not found:
            problems.append(f"the listing of {file}.ptx has no kernel")
        for name, code in found:
            if re.search(r"\b(LDL|STL)\b", code):
                problems.append(f"{name} keeps values in local memory")
            if name.startswith(NOT_TILED):
                continue
            ratios = [len(loop) / fmas(loop) for loop in loops(code)]
            if not ratios:
                problems.append(f"{name} has no loop of {LEAST_FMAS} FMAs")
                continue
            print(f"{name}: {max(ratios):.2f} instructions per FMA")
            if max(ratios) > MOST_PER_FMA:
                problems.append(f"{name} is over {MOST_PER_FMA} instructions per FMA")
    if problems:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
