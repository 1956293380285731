"""The measurements. A section yields each piece of work with a figure for each side.

The Rust workers end at each yield.
"""

import json
import statistics
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import save_file

from . import decoding
from .libraries import ROOT, Libraries, build
from .sweep import sweep
from .timing import Sides, Timed, check, take_turns

Rows = Iterator[tuple[str, dict[str, float]]]

MODELS = ["regression", "mlp", "cnn", "lstm", "transformer"]
LOSSES_CHECKED = 10
# m × k × n.
MLP_SHAPES = ["64×784×256", "256×64×784", "64×256×128", "64×128×10"]
LARGE_SHAPE = "1024×1024×1024"
ODD_SHAPES = ["257×511×383", "67×131×93"]
FEW_ROWS = ["2×2048×2048", "4×2048×2048", "8×2048×2048", "12×2048×2048", "16×2048×2048", "16×768×3072"]
FORMS = ["NN", "NT", "TN", "TT"]
BUFFER_SIZES = [64, 4 << 10, 64 << 10, 1 << 20]
LIVE_BUFFERS = [1, 1000]
FUSED_FUNCTIONS = ["sqrt", "exp", "tanh"]
FUSED_LENGTH = 6_000_000


def problem(libraries: Libraries, folder: Path, model: str) -> Path:
    """The file with a model's first weights and its batches."""
    file = folder / f"{model}.safetensors"
    if not file.exists():
        libraries.python("torch").new("write", model, file).run(1)
    return file


def factors(folder: Path, shape: str, form: str) -> Path:
    """The file with two random matrices, each stored transposed if its letter in `form` is T."""
    (m, k, n), rng, file = map(int, shape.split("×")), np.random.default_rng(0), folder / f"{shape}-{form}"
    shapes = {"a": (k, m) if form[0] == "T" else (m, k), "b": (n, k) if form[1] == "T" else (k, n)}
    save_file({name: rng.standard_normal(size, np.float32) for name, size in shapes.items()}, file)
    return file


def steps(libraries: Libraries, folder: Path) -> Rows:
    """One training step in each library."""
    for model in MODELS:
        job = "train", model, problem(libraries, folder, model)
        sides = {
            "ndspace": libraries.ndspace().new(*job),
            "no workspace": libraries.ndspace("bypass").new(*job),
            "no workspace, tuned": libraries.ndspace("bypass", tuned=True).new(*job),
            "PyTorch": libraries.python("torch").new(*job, "eager"),
            "JAX": libraries.python("jax").new(*job),
            "candle": libraries.candle().new(*job),
            "burn": libraries.burn().new(*job),
        }
        # The compiler does not trace `nn.LSTM`.
        if model != "lstm":
            sides["torch.compile"] = libraries.python("torch").new(*job, "compiled")
        check(model, sides, LOSSES_CHECKED)
        yield model, take_turns(sides, 51, 0.04)


def resident(libraries: Libraries, model: str, job: tuple[str | Path, ...]) -> dict[str, float]:
    """How far a new process grows while it trains. glibc is not tuned, since it would then keep every page."""
    workers = {"ndspace": libraries.ndspace(), "candle": libraries.candle(False), "burn": libraries.burn(False)}
    before = {name: worker.resident() for name, worker in workers.items()}
    sides = {name: worker.new(*job) for name, worker in workers.items()}
    # Reading the file is no part of training.
    for worker in workers.values():
        worker.forget_peak()
    check(model, sides, LOSSES_CHECKED)
    return {name: worker.resident("VmHWM") - before[name] for name, worker in workers.items()}


def memory(libraries: Libraries, folder: Path) -> Rows:
    """The bytes of a step, and what recomputing saves and costs."""
    for model in MODELS[1:]:
        job = "train", model, problem(libraries, folder, model)
        sides = {
            "ndspace": libraries.ndspace().new(*job),
            "PyTorch": libraries.python("torch").new(*job, "eager"),
            "candle": libraries.candle().new(*job),
            "burn": libraries.burn().new(*job),
        }
        check(model, sides, 3)
        counts = [count for side in sides.values() for count in side.memory()]
        yield model, dict(zip(["capacity", "live", "sum", "gradients", *list(sides)[1:]], counts, strict=True))
        yield f"{model}, resident", resident(libraries, model, job)
    file = problem(libraries, folder, "deep")
    sides = {model: libraries.ndspace().new("train", model, file) for model in ["deep", "deep-recomputed"]}
    check("deep", sides, 2)
    times = take_turns(sides, 5, fixed_steps=1)
    yield "recompute, bytes", {name: side.memory()[0] for name, side in sides.items()}
    yield "recompute, time", times


def drift(libraries: Libraries, folder: Path) -> Rows:
    """Two runs of the MLP, one of them far ahead."""
    job = "train", "mlp", problem(libraries, folder, "mlp")
    sides = {str(start): libraries.ndspace().new(*job) for start in [100, 5000]}
    for start, side in sides.items():
        side.run(int(start))
    yield "mlp", take_turns(sides, 15, fixed_steps=8)


def gpt2(libraries: Libraries, _: Path) -> Rows:
    """A token of distilgpt2, beside a plain read of as many bytes as its weights have."""
    weights = snapshot_download("distilbert/distilgpt2", allow_patterns=["config.json", "model.safetensors"])
    config = json.loads(Path(weights, "config.json").read_text())
    width = config["n_embd"]
    size = 4 * width * (config["n_layer"] * (12 * width + 13) + config["vocab_size"] + 2)
    # 64 tokens after "The".
    job = "generate", weights, 464, 64
    sides = {"ndspace": libraries.ndspace("learning").new(*job), "no workspace": libraries.ndspace("bypass").new(*job)}
    for layout in ["stored", "transposed"]:
        sides[f"PyTorch, {layout}"] = libraries.python("torch").new(*job, layout)
        sides[f"candle, {layout}"] = libraries.candle().new(*job, layout)
    check("distilgpt2", sides, 12, tolerance=0)
    sides |= {f"read, {streams}": libraries.baselines().new("read", size, streams) for streams in [1, 2, 4, 8]}
    yield "distilgpt2", fastest_variants(take_turns(sides, 17, fixed_steps=2)) | {"bytes": size}


def half(libraries: Libraries, folder: Path) -> Rows:
    """A token of distilgpt2 from 16-bit weights, in the `gpt2` example and in llama.cpp."""
    decoding.require_llama()
    files = ["config.json", "model.safetensors", "vocab.json", "merges.txt"]
    weights = Path(snapshot_download("distilbert/distilgpt2", allow_patterns=files))
    program = build(ROOT, "", "--example=gpt2")
    ours = {stored: decoding.Example(program, weights, stored, libraries.environment) for stored in ["bf16", "f32"]}
    theirs = {stored: decoding.write_gguf(weights, stored, folder / f"{stored}.gguf") for stored in ["f16", "bf16"]}
    # Rounding may change a token, so the conversion is checked where there is none.
    exact = decoding.Llama(decoding.write_gguf(weights, "f32", folder / "f32.gguf"))
    want, got = (side.text("The old lighthouse keeper", 12) for side in (ours["f32"], exact))
    if got != want:
        sys.exit(f"llama.cpp writes {got!r}, but ndspace {want!r}; the section was not written")
    sides: dict[str, Timed] = {"ndspace": ours["bf16"], "ndspace f32": ours["f32"], "llama.cpp f32": exact}
    for stored, file in theirs.items():
        sides |= {f"llama.cpp {stored}, {flash}": decoding.Llama(file, flash) for flash in [False, True]}
    times = fastest_variants(take_turns(sides, 5, fixed_steps=1))
    libraries.versions.add(f"llama.cpp {exact.commit}")
    yield "distilgpt2", times


def fastest_variants(times: dict[str, float]) -> dict[str, float]:
    """The least time of each side, whose variants are named `side, variant`."""
    best: dict[str, float] = {}
    for variant, seconds in times.items():
        name = variant.split(",")[0]
        best[name] = min(seconds, best.get(name, seconds))
    return best


def few_rows(libraries: Libraries, folder: Path) -> Rows:
    """A few rows against a large matrix, in both of its layouts."""
    for shape in FEW_ROWS:
        for form in FORMS[:2]:
            job = "matmul", factors(folder, shape, form), form
            sides = {"ndspace": libraries.ndspace().new(*job), "MKL": libraries.python("torch").new(*job)}
            check(f"{shape} {form}", sides, tolerance=1e-3)
            yield f"{shape} {form}", take_turns(sides, 25, 0.004)


def operations(shape: str) -> int:
    """The floating-point operations of a product."""
    m, k, n = map(int, shape.split("×"))
    return 2 * m * k * n


def matmul(libraries: Libraries, folder: Path) -> Rows:
    """Each shape in each form."""
    for shape in [*MLP_SHAPES, *ODD_SHAPES, LARGE_SHAPE]:
        for form in FORMS:
            workers = {"MKL": libraries.python("torch"), "NumPy": libraries.python("numpy")}
            job = "matmul", factors(folder, shape, form), form
            sides = {name: worker.new(*job) for name, worker in ({"ndspace": libraries.ndspace()} | workers).items()}
            check(f"{shape} {form}", sides, tolerance=1e-3)
            if shape == LARGE_SHAPE:
                sides["peak"] = libraries.baselines().new("fma", operations(shape))
            times = take_turns(sides, 25, 0.004)
            if times.get("peak", 0) > min(times.values()):
                sys.exit(f"a product beat the FMA peak, so the peak is mismeasured: {times}")
            yield f"{shape} {form}", times


def elementwise(libraries: Libraries, _: Path) -> Rows:
    """One small sum, and a long chain on large arrays."""

    def measure(work: str, job: tuple[str | int, ...], rounds: int, fixed_steps: int) -> dict[str, float]:
        libraries.close_rust()
        sides = {
            "ndspace": libraries.ndspace("learning").new(*job),
            "no workspace": libraries.ndspace("bypass").new(*job),
            "ndarray": libraries.baselines("ndarray", tuned=False).new(*job),
            "ndarray, tuned": libraries.baselines("ndarray").new(*job),
        }
        check(work, sides, tolerance=1e-6)
        return take_turns(sides, rounds, 0.01, fixed_steps=fixed_steps)

    # Now and then a process of either library is half as slow again for its whole life.
    launches = [measure("add", ("add", 100), 15, 0) for _ in range(7)]
    yield "add", {side: statistics.median(times[side] for times in launches) for side in launches[0]}
    yield "chain", measure("chain", ("chain", 1 << 24, "borrowed"), 3, 1)
    yield "chain in place", measure("chain in place", ("chain", 1 << 24, "in-place"), 3, 1)


def fused(libraries: Libraries, _: Path) -> Rows:
    """Eight ops beside a plain loop, with their memory, and the chain beside ndarray."""
    for function in FUSED_FUNCTIONS:
        job = ("eight", function, FUSED_LENGTH)
        sides = {
            "ndspace": libraries.ndspace("learning").new(*job, "fused"),
            "op by op": libraries.ndspace("learning").new(*job, "separate"),
            "loop": libraries.baselines().new(*job),
        }
        if function == FUSED_FUNCTIONS[0]:
            counts = {name: sides[name].memory() for name in ["ndspace", "op by op"]}
        check(function, sides, tolerance=1e-5)
        yield function, take_turns(sides, 11, fixed_steps=1)
    for n, kind in enumerate(["live", "resident"]):
        yield kind, {"result": 4 * FUSED_LENGTH} | {name: both[n] for name, both in counts.items()}
    sides = {
        "ndspace": libraries.ndspace("learning").new("chain", 1 << 24, "fused"),
        "op by op": libraries.ndspace("learning").new("chain", 1 << 24, "in-place"),
        "ndarray": libraries.baselines("ndarray").new("chain", 1 << 24, "borrowed"),
        "ndarray in place": libraries.baselines("ndarray").new("chain", 1 << 24, "in-place"),
    }
    check("the fused chain", sides, tolerance=1e-6)
    yield "chain", take_turns(sides, 3, fixed_steps=1)


def allocation(libraries: Libraries, _: Path) -> Rows:
    """Freeing the oldest buffer and allocating another."""
    for live in LIVE_BUFFERS:
        for size in BUFFER_SIZES:
            sides = {
                "ndspace": libraries.ndspace("learning").new("allocate", size, live),
                "glibc": libraries.baselines().new("malloc", size, live),
                "mimalloc": libraries.baselines("libmimalloc-sys").new("mimalloc", size, live),
            }
            yield f"{size} {live}", take_turns(sides, 41, 0.003)


def threads(libraries: Libraries, folder: Path) -> Rows:
    """One thread and two, in ndspace and in PyTorch."""
    for work in ["matmul", "cnn", "transformer", "mlp", "regression"]:
        is_step = work != "matmul"
        job = (
            ("train", work, problem(libraries, folder, work))
            if is_step
            else (work, factors(folder, LARGE_SHAPE, "NN"), "NN")
        )
        sides: Sides = {}
        for count in [1, 2]:
            sides[f"ndspace {count}"] = libraries.ndspace(threads=count).new(*job)
        for count in [1, 2]:
            sides[f"PyTorch {count}"] = libraries.python("torch", count).new(*job, *["eager"] * is_step)
        check(work, sides, 3, tolerance=1e-3)
        # The pause lets the last side's idle threads stop spinning.
        yield work, take_turns(sides, 51, 0.06, pause=0.015)


SECTIONS: dict[str, Callable[[Libraries, Path], Rows]] = {
    section.__name__: section
    for section in [steps, memory, drift, gpt2, half, matmul, few_rows, elementwise, sweep, fused, allocation, threads]
}
