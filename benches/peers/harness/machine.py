"""What the figures were measured on."""

import os
import platform
import re
import subprocess
from pathlib import Path


def processor() -> dict[str, str]:
    """Linux's description of a core."""
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    return {key.strip(): value.strip() for key, _, value in lines}


def instructions() -> str:
    """The widest vectors that the processor has."""
    facts = processor()
    flags = facts.get("flags", facts.get("Features", "")).split()
    sets = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}
    return next((name for flag, name in sets.items() if flag in flags), "no vectors that ndspace uses")


def describe() -> str:
    """The hardware and the toolchain, in a phrase."""
    facts = processor()
    name = facts.get("model name", platform.machine())
    if "cpu family" in facts:
        name += f" (family {facts['cpu family']}, model {facts['model']})"
    virtual = "virtual " if "hypervisor" in facts.get("flags", "") else ""
    rust = subprocess.run(["rustc", "--version"], capture_output=True, text=True, check=True).stdout.split()[1]
    software = f"Rust {rust}, {' '.join(platform.libc_ver())} and Python {platform.python_version()}"
    return f"{len(os.sched_getaffinity(0))} {virtual}cores of an {name} with {instructions()}; {software}"


def link(description: str) -> str:
    """The processor in a phrase of `describe`, as a link to where the manual says the rest."""
    name = re.sub(r".* cores of an |\(R\)| Processor.*| \(family.*| with .*", "", description)
    return f"[{name}](performance.md#machine)"
