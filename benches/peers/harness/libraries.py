"""Builds and starts each library with its best settings."""

import json
import os
import platform
import subprocess
import sys
import tomllib
from functools import cache
from pathlib import Path

from . import machine
from .workers import Worker

PEERS = Path(__file__).resolve().parents[1]
ROOT = PEERS.parents[1]

# glibc then keeps freed pages, where it would fault them in again, and asks for huge ones.
TUNED_MALLOC = {
    "GLIBC_TUNABLES": f"glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={1 << 40}:glibc.malloc.hugetlb=1"
}
HELD_TO_AVX2 = {
    "NDSPACE_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}
QUIET_CPU = {"JAX_PLATFORMS": "cpu", "KINETO_LOG_LEVEL": "6", "TORCH_CPP_LOG_LEVEL": "ERROR"}
# Whatever the shell has set under these names would skew one side.
OVERRIDES = ("NDSPACE_", "OPENBLAS_", "MKL_", "OMP_", "MALLOC_", "MIMALLOC_", *TUNED_MALLOC, *HELD_TO_AVX2)


@cache
def build(folder: Path, rustflags: str, *arguments: str) -> str:
    """Builds one program, and gives its path."""
    command = [
        "cargo",
        "build",
        "--quiet",
        "--release",
        "--locked",
        "--message-format=json-render-diagnostics",
        *arguments,
    ]
    print(f"building {arguments[0].partition('=')[2]}", file=sys.stderr)
    environment = os.environ | {"RUSTFLAGS": rustflags}
    built = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, check=False)
    if built.returncode:
        sys.exit(f"`{' '.join(command)}` failed in {folder}")
    return next(filter(None, (json.loads(line).get("executable") for line in built.stdout.splitlines())))


def crate_version(name: str) -> str:
    """The version of a Rust peer. Another peer may bring an older one along."""
    packages = tomllib.loads((PEERS / "Cargo.lock").read_text())["package"]
    return [package["version"] for package in packages if package["name"] == name][-1]


class Libraries:
    """Starts workers, and notes the versions of those that a section uses."""

    def __init__(self, avx2: bool) -> None:
        self.avx2 = avx2
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(OVERRIDES)}
        self.environment |= HELD_TO_AVX2 if avx2 else {}
        self.versions: set[str] = set()
        self.rust_workers: list[Worker] = []
        self.python_workers: dict[tuple[str, int], Worker] = {}

    def rust(self, command: list[str], tuned: bool, threads: int = 1) -> Worker:
        """A new process each time, since glibc adapts to what a process has freed before."""
        self.rust_workers.append(Worker(command, self.environment | (TUNED_MALLOC if tuned else {}), threads))
        return self.rust_workers[-1]

    def ndspace(self, workspace: str = "planned", tuned: bool = False, threads: int = 1) -> Worker:
        """As a user builds it: the default release profile, for any processor."""
        return self.rust([build(ROOT, "", "--bench=worker"), "serve", workspace], tuned, threads)

    def rust_peer(self, program: str, tuned: bool) -> Worker:
        """Built for this processor, since these crates choose most instructions at compile time."""
        cpu = "x86-64-v3" if self.avx2 and machine.instructions() == "AVX-512" else "native"
        features = ["--features=avx512"] if cpu == "native" and platform.machine() == "x86_64" else []
        arguments = [f"--bin={program}", f"--target-dir=target/{cpu}", *features]
        return self.rust([build(PEERS, f"-C target-cpu={cpu}", *arguments)], tuned)

    def candle(self, tuned: bool = True) -> Worker:
        """With gemm's `x86-v4`, unless it is held to AVX2."""
        self.versions.add(f"candle {crate_version('candle-core')}")
        return self.rust_peer("candle", tuned)

    def burn(self, tuned: bool = True) -> Worker:
        """Its Flex back end, with the same gemm as candle."""
        self.versions.add(f"burn {crate_version('burn')} (Flex)")
        return self.rust_peer("burn", tuned)

    def baselines(self, crate: str | None = None, tuned: bool = True) -> Worker:
        """ndarray, the allocators and the hardware's limits."""
        if crate:
            self.versions.add(f"{crate} {crate_version(crate)}")
        return self.rust_peer("baselines", tuned)

    def python(self, library: str, threads: int = 1) -> Worker:
        """`torch`, `jax` or `numpy`. They are slow to start, so each process serves all sections."""
        if (library, threads) not in self.python_workers:
            command = [sys.executable, str(PEERS / "python" / f"{library}_worker.py")]
            environment = self.environment | TUNED_MALLOC | QUIET_CPU
            self.python_workers[library, threads] = Worker(command, environment, threads)
        worker = self.python_workers[library, threads]
        self.versions.add(worker.ask("version"))
        return worker

    def close_rust(self) -> None:
        """Frees the memory of a comparison that is over."""
        while self.rust_workers:
            self.rust_workers.pop().close()

    def close(self) -> None:
        """Ends every worker."""
        self.close_rust()
        while self.python_workers:
            self.python_workers.popitem()[1].close()
