"""Compiles the kernel files: to PTX with NVRTC, or into the simulated driver with a C++ compiler."""

import argparse
import ctypes
import hashlib
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CRATE = Path(__file__).resolve().parent.parent
KERNELS = CRATE / "kernels"
SIMULATOR = CRATE / "simulator"
# Fused multiply-adds happen only where the source asks, as on the CPU.
NVRTC_OPTIONS = [
    "--gpu-architecture=compute_60",
    "--fmad=false",
    "--std=c++17",
    f"-I{KERNELS}",
]
HOST_OPTIONS = [
    "-std=c++17",
    "-O2",
    "-fPIC",
    "-march=native",
    "-ffp-contract=off",
    "-fno-math-errno",
]
# The fortified longjmp refuses to change stacks, and so do shadow stacks.
HOST_OPTIONS += [
    "-U_FORTIFY_SOURCE",
    "-fcf-protection=none",
    "-fno-semantic-interposition",
]
HOST_OPTIONS += [f"-I{KERNELS}", f"-I{SIMULATOR}"]


def instantiate(file: Path, simulated: bool) -> str:
    """The source that includes `file`, unchanged, once for each of its types."""
    text = file.read_text()
    types = re.search(r"^// Types: (.+)$", text, re.MULTILINE)
    if not types:
        sys.exit(f"{file} needs a line such as `// Types: f32 f64`")
    lines = ['#include "device.h"'] if simulated else []
    lines.append('#include "common.cuh"')
    for name in types[1].split():
        lines += [
            f"namespace {file.stem}_of_{name} {{",
            f"typedef {name} T;",
            f"#define ENTRY(name) name##_{name}",
            f"#define IS_FLOAT {int(name.startswith(('f', 'bf')))}",
            f'#include "{file.name}"',
        ]
        if simulated:
            kernels = re.findall(r"^KERNEL\((\w+)\)", text, re.MULTILINE)
            lines += [f"REGISTER({kernel}_{name})" for kernel in kernels]
        lines += ["#undef ENTRY", "#undef IS_FLOAT", "}"]
    return "\n".join(lines) + "\n"


def compile_ptx(nvrtc: ctypes.CDLL, file: Path) -> str:
    program = ctypes.c_void_p()
    source = instantiate(file, simulated=False).encode()
    if nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), source, b"kernels", 0, None, None
    ):
        sys.exit("NVRTC cannot start")

    def fetch(what: str) -> str:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return buffer.value.decode()

    options = (ctypes.c_char_p * len(NVRTC_OPTIONS))(
        *(o.encode() for o in NVRTC_OPTIONS)
    )
    failed = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = fetch("ProgramLog").strip()
    if failed or log:
        sys.exit(f"{file.name}: {log}")
    lines = (
        " ".join(line.split("//")[0].split()) for line in fetch("PTX").splitlines()
    )
    body = "\n".join(line for line in lines if line)
    return f"// Generated from kernels/{file.name} by `.ci/cuda generate`. Do not edit.\n{body}\n"


def update_ptx(library: Path, check: bool) -> None:
    # NVRTC looks for its companion by name, which works once that is loaded.
    for builtins in library.parent.glob("libnvrtc-builtins.so.*"):
        ctypes.CDLL(str(builtins))
    nvrtc = ctypes.CDLL(str(library))
    wanted = {
        CRATE / "ptx" / f"{f.stem}.ptx": compile_ptx(nvrtc, f)
        for f in KERNELS.glob("*.cu")
    }
    present = {path: path.read_text() for path in (CRATE / "ptx").glob("*.ptx")}
    stale = sorted(
        p for p in wanted.keys() | present.keys() if wanted.get(p) != present.get(p)
    )
    if check and stale:
        sys.exit(
            f"out of date: {', '.join(p.name for p in stale)}; run `.ci/cuda generate`"
        )
    for path in stale:
        if path in wanted:
            path.write_text(wanted[path])
        else:
            path.unlink()


def build_simulator(out: Path) -> None:
    """Writes `out/{driver,cublas,nvml,ancient}/lib*`, compiling only what has changed."""
    compiler = os.environ.get("CXX", "c++")
    headers = sorted([*KERNELS.glob("*.cuh"), *SIMULATOR.glob("*.h")])
    shared = "".join([*HOST_OPTIONS, *(header.read_text() for header in headers)])
    (out / "objects").mkdir(parents=True, exist_ok=True)

    def compile_object(file: Path) -> Path:
        source = (
            instantiate(file, simulated=True)
            if file.suffix == ".cu"
            else f'#include "{file}"'
        )
        digest = hashlib.sha256(
            (shared + source + file.read_text()).encode()
        ).hexdigest()
        target = out / "objects" / f"{file.name}-{digest[:16]}.o"
        if not target.exists():
            command = [
                compiler,
                *HOST_OPTIONS,
                "-c",
                "-x",
                "c++",
                "-",
                "-o",
                str(target),
            ]
            if subprocess.run(command, input=source.encode(), check=False).returncode:
                sys.exit(f"{file} does not compile for the simulated driver")
        return target

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        files = sorted([*KERNELS.glob("*.cu"), *SIMULATOR.glob("*.cpp")])
        objects = [str(path) for path in pool.map(compile_object, files)]
    # One library under three names, each in a directory that a test can leave off the path.
    driver = out / "driver" / "libcuda.so"
    driver.parent.mkdir(exist_ok=True)
    link = [
        compiler,
        "-shared",
        "-Wl,-Bsymbolic,-z,nodelete",
        *objects,
        "-o",
        str(driver),
    ]
    subprocess.run(link, check=True)
    for alias in [out / "cublas" / "libcublas.so", out / "nvml" / "libnvidia-ml.so.1"]:
        alias.parent.mkdir(exist_ok=True)
        alias.unlink(missing_ok=True)
        alias.symlink_to("../driver/libcuda.so")
    # A driver from before most of the functions that we call.
    ancient = out / "ancient" / "libcuda.so"
    if not ancient.exists():
        ancient.parent.mkdir(exist_ok=True)
        command = [compiler, "-shared", "-fPIC", "-x", "c++", "-", "-o", str(ancient)]
        subprocess.run(
            command, input=b'extern "C" int cuInit(unsigned) { return 0; }', check=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["ptx", "check-ptx", "simulator"])
    parser.add_argument(
        "path", type=Path, help="libnvrtc.so, or the simulator's output directory"
    )
    arguments = parser.parse_args()
    if arguments.task == "simulator":
        build_simulator(arguments.path)
    else:
        update_ptx(arguments.path, check=arguments.task == "check-ptx")


if __name__ == "__main__":
    main()
