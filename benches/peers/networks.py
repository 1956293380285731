"""Times pretrained networks and their convolutions, and rewrites their tables in docs/performance.md.

networks.py [inference] [training] [convolutions]   measures the parts that are named, or all

`inference` is beside onnxruntime, and the others are beside PyTorch. It downloads 230 MB of models.
"""

import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import machine
from harness.libraries import PEERS, ROOT, Libraries
from harness.timing import check, take_turns
from harness.workers import Worker
from huggingface_hub import hf_hub_download, snapshot_download
from safetensors.numpy import save_file

MODELS = {"minilm": "sentence-transformers/all-MiniLM-L6-v2", "resnet18": "timm/resnet18.a1_in1k"}
# Batch, inputs, outputs, side, kernel, stride and groups.
CONVOLUTIONS = {
    "7×7, stride 2": [(8, 3, 64, 224, 7, 2, 1)],
    "3×3": [(8, c, c, side, 3, 1, 1) for c, side in [(64, 56), (128, 28), (256, 14), (512, 7)]],
    "3×3, stride 2": [(8, 64, 128, 56, 3, 2, 1)],
    "1×1": [(8, 64, 256, 56, 1, 1, 1), (8, 1024, 256, 14, 1, 1, 1)],
    "Depthwise 3×3": [(8, 144, 144, 56, 3, 1, 144), (8, 576, 576, 14, 3, 1, 576)],
    "Depthwise 3×3, stride 2": [(8, 96, 96, 112, 3, 2, 96)],
    "3×3, to colours": [(2, 64, 3, 128, 3, 1, 1)],
}
RANDOM = np.random.default_rng(0)


def weights(model: str) -> str:
    """The folder of one of `MODELS`."""
    return str(snapshot_download(MODELS[model], allow_patterns=["config.json", "model.safetensors"]))


def normal(*shape: int) -> np.ndarray:
    """Random values."""
    return RANDOM.standard_normal(shape, np.float32)


def saved(folder: Path, **arrays: np.ndarray) -> Path:
    """A new file that holds `arrays`."""
    path = folder / f"{len(list(folder.iterdir()))}.safetensors"
    save_file(arrays, path)
    return path


def ratio(theirs: float, ours: float) -> str:
    """A peer's time over ours, in bold if we lose."""
    return f"{theirs / ours:.2f}×" if theirs >= ours else f"**{theirs / ours:.2f}×**"


def onnx_models(libraries: Libraries, folder: Path) -> dict[str, Path]:
    """Both models for onnxruntime, MiniLM with its attention, norms and GELUs fused."""
    from onnxruntime.transformers.optimizer import optimize_model

    paths = {model: folder / f"{model}.onnx" for model in MODELS}
    libraries.python("torch_images").new("export", weights("resnet18"), paths["resnet18"]).run(1)
    fused = optimize_model(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), "bert", 12, 384)
    if not fused.is_fully_optimized():
        sys.exit(f"onnxruntime fused only {fused.get_fused_operator_statistics()} of MiniLM")
    fused.save_model_to_file(str(paths["minilm"]))
    return paths


def inference(libraries: Libraries, folder: Path) -> Iterator[str]:
    """Each side of each row has a new process with glibc's defaults, so that its memory can be read."""
    exported = onnx_models(libraries, folder)
    yield "| Work | ndspace | onnxruntime takes | Resident MiB, ndspace / onnxruntime | At the peak |"
    yield "|---|---|---|---|---|"
    for title, model, inputs in [
        ("ResNet-18, 1 image", "resnet18", {"images": normal(1, 3, 224, 224)}),
        ("ResNet-18, 8 images", "resnet18", {"images": normal(8, 3, 224, 224)}),
        ("MiniLM, 1 × 32 tokens", "minilm", {"ids": RANDOM.integers(1000, 30000, [1, 32], np.uint32)}),
        ("MiniLM, 8 × 128 tokens", "minilm", {"ids": RANDOM.integers(1000, 30000, [8, 128], np.uint32)}),
    ]:
        file, ours = saved(folder, **inputs), libraries.ndspace()
        theirs = Worker([sys.executable, str(PEERS / "python/onnx_worker.py")], libraries.environment, 1)
        libraries.versions.add(theirs.ask("version"))
        before = {worker: worker.resident() for worker in [ours, theirs]}
        sides = {
            "ndspace": ours.new("pretrained", model, file, weights(model)),
            "onnxruntime": theirs.new(model, file, exported[model]),
        }
        check(title, sides)
        times = take_turns(sides, 7, 0.04)
        memory = [
            " / ".join(f"{(it.resident(key) - before[it]) / 2**20:.0f}" for it in before) for key in ["VmRSS", "VmHWM"]
        ]
        speed = f"{times['ndspace'] * 1e3:,.1f} ms | {ratio(times['onnxruntime'], times['ndspace'])}"
        yield f"| {title} | {speed} | {' | '.join(memory)} |"
        theirs.close()
        libraries.close_rust()


def training(libraries: Libraries, folder: Path) -> Iterator[str]:
    """The two passes and the update."""
    file = saved(folder, images=normal(16, 3, 224, 224), labels=RANDOM.integers(0, 1000, 16, np.uint32))
    job = "learn", file, weights("resnet18")
    sides = {
        "ndspace": libraries.ndspace().new("pretrained", *job),
        "PyTorch": libraries.python("torch_images").new(*job),
    }
    check("ResNet-18", sides, 2, 1e-3)
    times = take_turns(sides, 3, fixed_steps=1)
    yield "| Work | ndspace | PyTorch takes |\n|---|---|---|"
    yield f"| ResNet-18's step, 16 images | {times['ndspace']:.2f} s | {ratio(times['PyTorch'], times['ndspace'])} |"


def convolutions(libraries: Libraries, folder: Path) -> Iterator[str]:
    """The forward pass, beside both of PyTorch's layouts."""
    ours, torch, layouts = libraries.ndspace(), libraries.python("torch_images"), ["planes", "channels-last"]
    yield "| Convolution | Images | Outputs | ndspace | PyTorch takes | With channels last |\n|---|---|---|---|---|---|"
    for title, cases in CONVOLUTIONS.items():
        for batch, inputs, outputs, side, kernel, stride, groups in cases:
            images, weight = normal(batch, inputs, side, side), normal(outputs, inputs // groups, kernel, kernel)
            job = "conv", saved(folder, images=images, weight=weight), stride, groups
            sides = {"ndspace": ours.new("pretrained", *job)} | {name: torch.new(*job, name) for name in layouts}
            check(title, sides)
            times = take_turns(sides, 7, 0.015)
            ratios = " | ".join(ratio(times[name], times["ndspace"]) for name in layouts)
            shape = "×".join(map(str, images.shape))
            yield f"| {title} | {shape} | {outputs} | {times['ndspace'] * 1e3:,.1f} ms | {ratios} |"


def main() -> None:
    """Writes each part between its marks."""
    parts = {part.__name__: part for part in [inference, training, convolutions]}
    names, page = sys.argv[1:] or list(parts), ROOT / "docs/performance.md"
    if not set(names) <= set(parts):
        sys.exit(__doc__)
    libraries = Libraries(avx2=False)
    for name in names:
        libraries.versions.clear()
        with tempfile.TemporaryDirectory() as folder:
            table = "\n".join(parts[name](libraries, Path(folder)))
        libraries.close_rust()
        place = machine.link(machine.describe())
        text = f"{table}\n\nMeasured with {' and '.join(sorted(libraries.versions))} on the {place}."
        print(text)
        pieces = re.split(rf"(?s)(?<=<!-- networks\.py: {name} -->).*?(?=<!-- end -->)", page.read_text())
        if len(pieces) != 2:
            sys.exit(f"{page} needs one `<!-- networks.py: {name} -->` and its end")
        page.write_text(f"\n\n{text}\n\n".join(pieces))
    libraries.close()


if __name__ == "__main__":
    main()
