"""Checks ndspace on this machine's GPU and times it beside PyTorch, in under ten minutes.

It writes results.json, tables.md and log.txt, and ends with status 1 if a stage failed or timed out.
"""

import argparse
import json
import os
import platform
import signal
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import stages
import summary
from layout import ROOT, Mode
from records import KitResults, is_simulated
from supervisor import Supervisor, has_failed


def wheels_cublas() -> Path | None:
    """The cuBLAS that was installed with PyTorch, so that both sides use the same."""
    package = find_spec("nvidia")
    folders = package.submodule_search_locations or [] if package else []
    return max((path for folder in folders for path in Path(folder).glob("*/lib/libcublas.so.*")), default=None)


def read_build() -> dict[str, Any]:
    """What `assemble.py` has noted. Exits if its programs cannot run here."""
    build, glibc = json.loads((ROOT / "build.json").read_text()), platform.libc_ver()[1] or "0"
    if [int(part) for part in glibc.split(".")] < build["glibc"]:
        needed = ".".join(map(str, build["glibc"]))
        sys.exit(f"the kit needs glibc {needed}, and this machine has {glibc}; assemble it on an older system")
    return build


def main() -> None:
    """Runs the stages, and prints the table."""
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=f"{', '.join(stages.STAGES)}; by default all")
    parser.add_argument("--out", type=Path, default=Path("gpu-results"), help="the folder for the results")
    parser.add_argument("--patience", type=float, default=1, metavar="FACTOR", help="multiplies every time-out")
    parser.add_argument("--tiny", action="store_true", help="try the kit itself at tiny sizes; shows no speed")
    flags = parser.parse_args()
    if unknown := set(flags.stages) - stages.STAGES.keys():
        parser.error(f"no stage is named {', '.join(sorted(unknown))}; choose from {', '.join(stages.STAGES)}")
    names = [name for name in stages.STAGES if name in ("machine", *(flags.stages or stages.STAGES))]

    build = read_build()
    if cublas := wheels_cublas():
        os.environ.setdefault("NDSPACE_CUBLAS", str(cublas))
    results = KitResults(commit=build["commit"], optimised=build["optimised"], tiny=flags.tiny, machine={}, stages={})
    supervisor = Supervisor(results, flags.out, names)
    # Unwinding ends the stages, which are in sessions of their own.
    for number in [signal.SIGTERM, signal.SIGHUP]:
        signal.signal(number, lambda *_: sys.exit(1))
    try:
        # A stage that is killed leaves its files.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            os.environ["TMPDIR"] = scratch
            for seconds, group in stages.GROUPS:
                mode = Mode(flags.tiny, is_simulated(results["machine"]))
                if commands := {name: stages.command(name, mode) for name in group if name in names}:
                    print(f"running {', '.join(commands)}", file=sys.stderr)
                    supervisor.run_together(commands, seconds * flags.patience)
    finally:
        print(summary.overview(results))
        (flags.out / "tables.md").write_text(summary.markdown(results) + "\n")
    sys.exit(has_failed(results))


if __name__ == "__main__":
    main()
