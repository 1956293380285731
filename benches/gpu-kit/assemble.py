"""Builds the kit: a folder of under 64 MiB that checks and times ndspace on a machine with no Rust or network."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from layout import ROOT

LIMIT = 64 << 20
PROGRAMS = {"gpu_check": "--example", "worker": "--bench", "scaling": "--bench"}
SOURCES = [
    "benches/gpu-kit/*.py",
    "benches/gpu-kit/README.md",
    "benches/peers/harness/*.py",
    "benches/peers/python/*.py",
    "tests/reference/generate/*.py",
]
LAUNCHER = """#!/bin/sh
kit=$(cd "$(dirname "$0")" && pwd)
python=${PYTHON:-python3}
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11) and "the kit needs Python 3.11; name one in PYTHON")' || exit
export PYTHONPATH="$kit/benches/peers:$kit/site${PYTHONPATH:+:$PYTHONPATH}" PYTHONUTF8=1
exec "$python" "$kit/benches/gpu-kit/run_kit.py" "$@"
"""


def output(*command: str | Path) -> str:
    """What a command prints. It builds for any processor, whatever the shell's flags."""
    environment = os.environ | {"RUSTFLAGS": ""}
    done = subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit(f"`{' '.join(map(str, command))}` failed")
    return done.stdout.strip()


def add_programs(folder: Path, optimised: bool) -> list[int]:
    """Builds and strips them, and gives the version of glibc that they need."""
    targets = [f"{kind}={name}" for name, kind in PROGRAMS.items()]
    # The whole workspace has the features of the tests' build, which it then shares.
    flags = ["--release" if optimised else "--workspace", "--locked", "--message-format=json-render-diagnostics"]
    messages = map(json.loads, output("cargo", "build", *flags, *targets).splitlines())
    built = {message["target"]["name"]: message["executable"] for message in messages if message.get("executable")}
    folder.mkdir()
    versions = []
    for name in PROGRAMS:
        output("strip", "-o", folder / name, built[name])
        versions += re.findall(rb"GLIBC_(\d+)\.(\d+)", (folder / name).read_bytes())
    return max([int(major), int(minor)] for major, minor in versions)


def check_size(kit: Path) -> int:
    """The kit's bytes. One that is too large is removed, so that nobody carries it to a machine in vain."""
    total = sum(file.stat().st_size for file in kit.rglob("*") if file.is_file())
    if total >= LIMIT:
        shutil.rmtree(kit)
        sys.exit(f"the kit would take {total / 2**20:.1f} MiB, and must stay under {LIMIT >> 20} MiB")
    return total


def main() -> None:
    """Builds the folder anew."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", nargs="?", type=Path, default=ROOT / "target/gpu-kit", help="target/gpu-kit by default"
    )
    parser.add_argument("--debug", action="store_true", help="unoptimised and of any size, for `run --tiny` here")
    flags = parser.parse_args()
    kit, optimised = flags.folder.resolve(), not flags.debug
    if kit.is_dir() and (kit / "run").is_file() and (kit / "benches/gpu-kit").is_dir():
        shutil.rmtree(kit)
    elif kit.exists() and (not kit.is_dir() or any(kit.iterdir())):
        sys.exit(f"{kit} holds something other than a kit; name a new folder")
    commit = output("git", "rev-parse", "--short=12", "HEAD")
    commit += " with changes" * bool(output("git", "status", "--porcelain", "--untracked-files=no"))

    for source in (source for pattern in SOURCES for source in ROOT.glob(pattern)):
        copy = kit / source.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)
    (kit / "run").write_text(LAUNCHER)
    (kit / "run").chmod(0o755)
    glibc = add_programs(kit / "bin", optimised)
    if optimised:
        # PyTorch does not bring it. Its one wheel serves every version of Python.
        pip = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps", "--no-compile"]
        output(sys.executable, *pip, "--only-binary=:all:", "--target", kit / "site", "safetensors")
    (kit / "build.json").write_text(json.dumps({"commit": commit, "optimised": optimised, "glibc": glibc}) + "\n")
    size = f"{check_size(kit) / 2**20:.1f} MiB" if optimised else "unoptimised"
    print(f"{kit}: {size}; needs glibc {glibc[0]}.{glibc[1]} or later")


if __name__ == "__main__":
    main()
