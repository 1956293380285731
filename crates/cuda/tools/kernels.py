"""Compiles the kernel files to PTX with NVRTC."""

import argparse
import ctypes
import re
import sys
from pathlib import Path

CRATE = Path(__file__).resolve().parent.parent
KERNELS = CRATE / "kernels"
# Fused multiply-adds happen only where the source asks, as on the CPU.
NVRTC_OPTIONS = [
    "--gpu-architecture=compute_60",
    "--fmad=false",
    "--std=c++17",
    f"-I{KERNELS}",
]


def instantiate(file: Path) -> str:
    """The source that includes `file`, unchanged, once for each of its types."""
    text = file.read_text()
    types = re.search(r"^// Types: (.+)$", text, re.MULTILINE)
    if not types:
        sys.exit(f"{file} needs a line such as `// Types: f32 f64`")
    lines = ['#include "common.cuh"']
    for name in types[1].split():
        lines += [
            f"namespace {file.stem}_of_{name} {{",
            f"typedef {name} T;",
            f"#define ENTRY(name) name##_{name}",
            f"#define IS_FLOAT {int(name.startswith(('f', 'bf')))}",
            f'#include "{file.name}"',
        ]
        lines += ["#undef ENTRY", "#undef IS_FLOAT", "}"]
    return "\n".join(lines) + "\n"


def compile_ptx(nvrtc: ctypes.CDLL, file: Path) -> str:
    program = ctypes.c_void_p()
    source = instantiate(file).encode()
    if nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"kernels", 0, None, None):
        sys.exit("NVRTC cannot start")

    def fetch(what: str) -> str:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return buffer.value.decode()

    options = (ctypes.c_char_p * len(NVRTC_OPTIONS))(*(o.encode() for o in NVRTC_OPTIONS))
    failed = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = fetch("ProgramLog").strip()
    if failed or log:
        sys.exit(f"{file.name}: {log}")
    lines = (" ".join(line.split("//")[0].split()) for line in fetch("PTX").splitlines())
    body = "\n".join(line for line in lines if line)
    return f"// Generated from kernels/{file.name} by `.ci/cuda generate`. Do not edit.\n{body}\n"


def update_ptx(library: Path, check: bool) -> None:
    # NVRTC looks for its companion by name, which works once that is loaded.
    for builtins in library.parent.glob("libnvrtc-builtins.so.*"):
        ctypes.CDLL(str(builtins))
    nvrtc = ctypes.CDLL(str(library))
    wanted = {CRATE / "ptx" / f"{f.stem}.ptx": compile_ptx(nvrtc, f) for f in KERNELS.glob("*.cu")}
    present = {path: path.read_text() for path in (CRATE / "ptx").glob("*.ptx")}
    stale = sorted(p for p in wanted.keys() | present.keys() if wanted.get(p) != present.get(p))
    if check and stale:
        sys.exit(f"out of date: {', '.join(p.name for p in stale)}; run `.ci/cuda generate`")
    for path in stale:
        if path in wanted:
            path.write_text(wanted[path])
        else:
            path.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="the path of libnvrtc.so")
    parser.add_argument("--check", action="store_true", help="fail if the PTX is out of date")
    arguments = parser.parse_args()
    update_ptx(arguments.library, arguments.check)


if __name__ == "__main__":
    main()
