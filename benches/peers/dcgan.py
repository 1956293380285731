"""Times a training step of DCGAN beside PyTorch's in both of its layouts, and prints a table."""

import tempfile
from contextlib import closing
from pathlib import Path

from harness import machine
from harness.libraries import Libraries
from harness.timing import check, take_turns

# The channels of the outermost layers, and the images of a batch. PyTorch's tutorial has 64 channels.
SIZES = [(16, 32), (64, 8)]
LAYOUTS = ["planes", "channels-last"]


def row(libraries: Libraries, folder: Path, width: int, images: int) -> str:
    """One size's figures, once the sides' first losses agree."""
    torch, files = libraries.python("torch_dcgan"), [folder / f"{name}-{width}" for name in ["weights", "batch"]]
    torch.new("write", width, *files, images)
    job = "dcgan", width, *files
    sides = {"ndspace": libraries.ndspace().new(*job)} | {layout: torch.new(*job, layout) for layout in LAYOUTS}
    # Adam's first steps follow the signs of gradients, so rounding shows in the losses early.
    check("DCGAN", sides, 2, 1e-2)
    times = take_turns(sides, 5, fixed_steps=1)
    ratios = " | ".join(f"{times[layout] / times['ndspace']:.2f}×" for layout in LAYOUTS)
    return f"| {width} | {images} | {times['ndspace'] * 1e3:.0f} ms | {ratios} |"


def main() -> None:
    """Measures on one thread."""
    with tempfile.TemporaryDirectory() as folder, closing(Libraries(avx2=False)) as libraries:
        rows = [row(libraries, Path(folder), *size) for size in SIZES]
    print(
        "| Channels | Images | ndspace | PyTorch takes | With channels last |\n|---|---|---|---|---|", *rows, sep="\n"
    )
    print(f"\nMeasured with {' and '.join(libraries.versions)} on the {machine.link(machine.describe())}.")


if __name__ == "__main__":
    main()
