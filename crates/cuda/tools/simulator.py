"""Builds the simulated driver with a C++ compiler, compiling only what has changed."""

import argparse
import hashlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent / "simulator"
COMPILER = os.environ.get("CXX", "c++")
# A register is read as any type, integers wrap, and a product is fused only where the PTX says so.
OPTIONS = [
    "-std=c++20",
    "-fPIC",
    "-fno-semantic-interposition",
    "-fno-exceptions",
    "-fno-strict-aliasing",
    "-fwrapv",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-march=native",
    "-ftree-vectorize",
]
# A folder's files are compiled together, so that they share the cost of the standard headers.
FOLDERS = {"instructions": "-O2", "machine": "-O2", ".": "-O1", "ptx": "-O1"}


def run_compiler(arguments: list[str], source: str = "") -> None:
    command = [COMPILER, *arguments]
    if subprocess.run(command, input=source.encode(), check=False).returncode:
        sys.exit("the simulated driver does not compile")


def compile_folder(objects: Path, folder: str) -> Path:
    files = sorted((SOURCES / folder).glob("*.cpp"))
    options = [*OPTIONS, FOLDERS[folder]]
    inputs = [path.read_text() for path in files + sorted(SOURCES.rglob("*.h"))]
    digest = hashlib.sha256("".join(options + inputs).encode()).hexdigest()
    target = objects / f"{digest[:16]}.o"
    if not target.exists():
        source = "".join(f'#include "{file}"\n' for file in files)
        run_compiler([*options, "-c", "-x", "c++", "-", "-o", str(target)], source)
    return target


def build(out: Path) -> None:
    """Writes one library under three names, each in a folder that a test can leave off the path."""
    for folder in ["objects", "driver", "cublas", "nvml", "ancient"]:
        (out / folder).mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(partial(compile_folder, out / "objects"), FOLDERS))
    for stale in set((out / "objects").iterdir()) - set(objects):
        stale.unlink()
    driver = out / "driver" / "libcuda.so"
    link = ["-shared", "-Wl,-Bsymbolic,-z,nodelete", "-o", str(driver)]
    run_compiler([*link, *map(str, objects)])
    for alias in [out / "cublas" / "libcublas.so", out / "nvml" / "libnvidia-ml.so.1"]:
        alias.unlink(missing_ok=True)
        alias.symlink_to("../driver/libcuda.so")
    # A driver from before most of the functions that we call.
    ancient = out / "ancient" / "libcuda.so"
    if not ancient.exists():
        source = 'extern "C" int cuInit(unsigned) { return 0; }'
        run_compiler(["-shared", "-fPIC", "-x", "c++", "-", "-o", str(ancient)], source)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder for the libraries")
    build(parser.parse_args().out)
