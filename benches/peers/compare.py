"""Times ndspace beside its peers, and writes the figures into the README and docs/.

The sides of each comparison must compute the same results. They then take turns on the same core,
a short block each, so that a noisy machine slows all of them alike. It needs Linux with glibc, and
the packages in requirements.txt.
"""

import argparse
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from harness import machine, pages, results
from harness.libraries import Libraries
from harness.sections import SECTIONS


def measure(name: str, libraries: Libraries, folder: Path) -> results.Section:
    """Runs one section."""
    begun, figures = time.monotonic(), {}
    libraries.versions.clear()
    for work, row in SECTIONS[name](libraries, folder):
        figures[work] = row
        libraries.close_rust()
    print(f"{name}: {time.monotonic() - begun:.0f} s", file=sys.stderr)
    return results.Section(
        machine=machine.describe(),
        instructions=machine.instructions(),
        versions=sorted(libraries.versions),
        figures=figures,
    )


def main() -> None:
    """Measures, prints and writes."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)}; by default all")
    parser.add_argument("--avx2", action="store_true", help="hold every side to AVX2, for a column beside the targets")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--print-only", action="store_true", help="measure, but change no file")
    action.add_argument(
        "--write-only", action="store_true", help="write the pages from results.json, without measuring"
    )
    flags = parser.parse_args()
    if unknown := set(flags.sections) - SECTIONS.keys():
        parser.error(f"no section is named {', '.join(sorted(unknown))}; choose from {', '.join(SECTIONS)}")
    if flags.avx2 and machine.instructions() not in ("AVX2", "AVX-512"):
        parser.error("this processor has no AVX2")
    if flags.avx2 and machine.instructions() == "AVX2":
        print("AVX2 is this processor's native path, so --avx2 should change nothing.", file=sys.stderr)

    stored = results.load()
    if flags.write_only:
        return pages.write(stored["native"], stored["avx2"])
    run: results.Run = {}
    with tempfile.TemporaryDirectory() as folder, closing(Libraries(flags.avx2)) as libraries:
        for name in flags.sections or SECTIONS:
            run[name] = measure(name, libraries, Path(folder))
            # At once, so that a later section's failure loses nothing.
            if not flags.print_only:
                stored["avx2" if flags.avx2 else "native"][name] = run[name]
                results.save(stored)
                pages.write(stored["native"], stored["avx2"])
    print(*pages.blocks(run, {}).values(), sep="\n\n")


if __name__ == "__main__":
    main()
