"""Measures the working tree beside a git revision, in one run: `python benches/revisions.py REVISION`.

Each side is built from clean in a temporary folder, which takes minutes. The machine should be idle.
"""

import argparse
import io
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

BENCHES = Path(__file__).resolve().parent
ROUNDS = 5
DEPENDENT = """\
[package]
name = "dependent"
edition = "2024"

[dependencies]
ndspace.path = "../source"

[profile.dev.package."*"]
opt-level = 2
"""

Figures = dict[str, float]


def run(folder: Path, *command: str | Path) -> str:
    environment = {name: value for name, value in os.environ.items() if name != "CARGO_TARGET_DIR"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{done.stderr}`{' '.join(map(str, command))}` failed in {folder}")
    return done.stdout


def figures(program: Path) -> Figures:
    """Runs a benchmark, which prints `NAME: NUMBER UNIT` lines."""
    lines = (line.rpartition(": ") for line in run(program.parent, program).splitlines())
    return {name: float(rest.split()[0]) for name, _, rest in lines}


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@dataclass
class Side:
    name: str
    folder: Path

    @property
    def source(self) -> Path:
        return self.folder / "source"

    def first_command(self) -> Figures:
        print(f"{self.name}: the README's first command", file=sys.stderr)
        run(self.source, "cargo", "fetch", "--locked")
        before = children_cpu_seconds()
        run(self.source, "cargo", "run", "--release", "--example", "train")
        built = [path for path in (self.source / "target/release/deps").iterdir() if path.suffix == ".d"]
        return {"CPU seconds": children_cpu_seconds() - before, "crates": len(built)}

    def release_build(self, bench: str) -> Path:
        """Builds as cargo's release profile does, on the libraries that the first command has left."""
        libraries, program = self.source / "target/release/deps", self.folder / bench
        [ndspace] = libraries.glob("libndspace-*.rlib")
        flags = ["--edition=2024", "-Copt-level=3", f"-Ldependency={libraries}", f"--extern=ndspace={ndspace}"]
        run(self.folder, "rustc", *flags, BENCHES / f"{bench}.rs", "-o", program)
        return program

    def debug_build(self) -> Path:
        print(f"{self.name}: a dependent's debug build", file=sys.stderr)
        crate = self.folder / "debug"
        (crate / "src").mkdir(parents=True)
        (crate / "Cargo.toml").write_text(DEPENDENT)
        shutil.copy(self.source / "Cargo.lock", crate)
        shutil.copy(BENCHES / "dependent.rs", crate / "src/main.rs")
        run(crate, "cargo", "build")
        return crate / "target/debug/dependent"


def copy_revision(revision: str, to: Path) -> None:
    archive = subprocess.run(["git", "archive", revision], cwd=BENCHES.parent, stdout=subprocess.PIPE, check=False)
    if archive.returncode:
        sys.exit(f"git cannot export the revision {revision}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(to, filter="data")


def copy_working_tree(to: Path) -> None:
    root = BENCHES.parent
    for name in run(root, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        if (root / name).is_file():
            (to / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / name, to / name)


def medians(programs: list[Path]) -> list[Figures]:
    """The programs take turns, so that a slow spell of the machine hits them alike."""
    rounds = [[figures(program) for program in programs] for _ in range(ROUNDS)]
    by_program = zip(*rounds, strict=True)
    return [{name: statistics.median(one[name] for one in runs) for name in runs[0]} for runs in by_program]


def print_table(title: str, heads: list[str], base: Figures, other: Figures) -> None:
    print(f"\n| {title} | {' | '.join(heads)} | Ratio |\n|---|---|---|---|")
    for name, value in base.items():
        cells = [f"{number:,.1f}".removesuffix(".0") for number in (value, other[name])]
        print(f"| {name} | {' | '.join(cells)} | {other[name] / value:.2f}× |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revision", help="a commit, tag or branch")
    parser.add_argument("--no-debug", action="store_true", help="leave out the dependent's debug step and its builds")
    arguments = parser.parse_args()
    if not shutil.which("valgrind"):
        sys.exit("The instruction counts need valgrind.")

    with tempfile.TemporaryDirectory() as folder:
        sides = [Side(arguments.revision, Path(folder, "old")), Side("Working tree", Path(folder, "new"))]
        copy_revision(arguments.revision, sides[0].source)
        copy_working_tree(sides[1].source)
        names = [side.name for side in sides]
        print_table("The README's first command", names, *(side.first_command() for side in sides))
        print_table("Instructions", names, *(figures(side.release_build("instructions")) for side in sides))
        if not arguments.no_debug:
            builds = [(side.release_build("dependent"), side.debug_build()) for side in sides]
            times = medians([program for pair in builds for program in pair])
            for name, release, debug in zip(names, times[::2], times[1::2], strict=True):
                print_table(f"A dependent of {name}, in µs", ["Release", "Debug"], release, debug)


if __name__ == "__main__":
    main()
