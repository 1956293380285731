"""The stages that check: the machine, `gpu_check` in its parts, and `gpu_check` under NVIDIA's sanitizers."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import records
from harness import machine
from layout import BIN, Mode

CARD = re.compile(r"cuda:\d+: (.+), (?:\d+ of )?(\d+) MiB[^;]*; driver for CUDA ([\d.]+); matmul by (.*)")
CLEAN = re.compile(r"ERROR SUMMARY: 0 errors|RACECHECK SUMMARY: 0 hazards")
# The whole list takes the simulated driver too long, and its own suite has run it.
TINY_CASE = "transfers"


def gpu_check(mode: Mode, checks: str, cublas: bool, under: Sequence[str] = ()) -> list[str]:
    """Runs these checks, reports on each as it ends, and gives the output."""
    command = [*under, str(BIN / "gpu_check"), "--only", checks, *["--tiny", "--cases", TINY_CASE] * mode.tiny]
    environment = os.environ | {"RUST_BACKTRACE": "0"} | ({"NDSPACE_ALLOW_SIMULATED": "1"} if mode.tiny else {})
    environment |= {} if cublas else {"NDSPACE_CUBLAS": "0"}
    lines, passed = [], []
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace", env=environment
    ) as process:
        for line in process.stdout or []:
            lines.append(line.rstrip())
            print(lines[-1], flush=True)
            verdict, rest = line[:8].rstrip(), line[8:].strip()
            if verdict == "ok":
                passed.append(rest.partition(": ")[0])
                records.progress(", ".join(passed) if len(passed) < 4 else f"{len(passed)} cases, up to {passed[-1]}")
            elif verdict == "FAILED":
                records.failure(rest)
            elif verdict == "not run":
                records.not_run(rest)
            elif cublas and "matmul by our own kernel" in line:
                records.not_run("cuBLAS is not in use")
    if under and any("Device not supported" in line for line in lines):
        records.not_run("compute-sanitizer does not support this device")
    elif process.returncode:
        said = (line for line in reversed(lines) if line and not line.startswith("note: "))
        records.failure(f"status {process.returncode}: {next(said, 'no output')}")
    elif under and not any(map(CLEAN.search, lines)):
        records.failure("the sanitizer gave no clean summary")
    return lines


def card(mode: Mode) -> None:
    """Names the CPU, the card and its driver, and fails unless cuBLAS is in use."""
    name = machine.processor().get("model name", "an unnamed CPU")
    records.fact("cpu", f"{len(os.sched_getaffinity(0))} cores of {name}, with {machine.instructions()}")
    found = next(filter(None, map(CARD.match, gpu_check(mode, "card", cublas=True))), None)
    if not found:
        return records.failure("gpu_check names no card")
    name, mebibytes, cuda, matmul = found.groups()
    records.fact("card", f"{name} ({mebibytes} MiB)")
    records.fact("driver", f"{driver_version()}for CUDA {cuda}")
    if not matmul.startswith("cuBLAS from "):
        return records.failure(f"matmul is by {matmul}")
    library = Path(matmul.removeprefix("cuBLAS from ")).name
    records.fact("cublas", library)
    return records.progress(f"{name}, CUDA {cuda}, {library}")


def driver_version() -> str:
    """The release and a space, if `nvidia-smi` gives it."""
    if not shutil.which("nvidia-smi"):
        return ""
    command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    found = re.match(r"[\d.]+", subprocess.run(command, capture_output=True, text=True, check=False).stdout)
    return f"{found[0]} " if found else ""


def part(checks: str, cublas: bool, mode: Mode) -> None:
    """Some of `gpu_check`'s checks."""
    gpu_check(mode, checks, cublas)
    if mode.tiny and checks.startswith("large"):
        records.not_run("tried only far below the limit")


def sanitized(tool: str, cublas: bool, mode: Mode) -> None:
    """Every op and a training run under one tool."""
    beside_nvcc = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parent
    program = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=beside_nvcc)
    if mode.simulated:
        records.not_run("compute-sanitizer needs a real driver")
    elif not program:
        records.not_run("compute-sanitizer is not installed")
    else:
        # ndspace reads the status of each call itself, and expects some that are not success.
        flags = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no", "--print-limit", "20"]
        gpu_check(mode, "ops,training", cublas, [program, *flags])
