"""Python's side of `python.rs`: `write` makes files, and `check` reads what came back."""

import sys
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

Arrays = dict[str, NDArray[Any]]

# Each type that files hold, and the type that it comes back as.
TYPES = {
    "bool": "bool",
    "uint8": "uint8",
    "int8": "int32",
    "uint16": "int32",
    "int16": "int32",
    "int32": "int32",
    "uint32": "uint32",
    "int64": "int64",
    "uint64": "float64",
    "float16": "float32",
    "bfloat16": "float32",
    "float32": "float32",
    "float64": "float64",
}
SHAPES: list[tuple[int, ...]] = [(), (0,), (2, 0, 3), (7,), (3, 5), (2, 3, 1, 4, 2, 3)]
METADATA = {"written by": 'NumPy, "é"'}


def samples() -> Arrays:
    """Random bits, so extremes and subnormals occur, and every 16-bit float."""
    rng = np.random.default_rng(0)
    arrays: Arrays = {}
    for name in TYPES:
        dtype = np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)
        for index, shape in enumerate(SHAPES):
            size = int(np.prod(shape)) * dtype.itemsize
            raw = rng.integers(0, 2 if name == "bool" else 256, size, dtype=np.uint8)
            arrays[f"{name}-{index}"] = raw.view(dtype).reshape(shape)
        if name.endswith("float16"):
            arrays[f"{name}-all"] = np.arange(65536, dtype=np.uint16).view(dtype)
    return arrays


def mlp() -> tuple[Arrays, NDArray[np.float32]]:
    """The state_dict of Sequential(Linear(4, 4), ReLU(), Linear(4, 2)), and inputs."""
    rng = np.random.default_rng(1)
    shapes = {"0.weight": (4, 4), "0.bias": (4,), "2.weight": (2, 4), "2.bias": (2,)}
    weights = {name: rng.normal(size=s).astype("f4") for name, s in shapes.items()}
    return weights, rng.normal(size=(5, 4)).astype(np.float32)


def write(folder: Path) -> None:
    arrays = samples()
    save_file(arrays, folder / "all.safetensors", METADATA)
    native: dict[str, Any] = {n: a for n, a in arrays.items() if "bfloat" not in n}
    np.savez(folder / "plain.npz", **native)
    np.savez_compressed(folder / "compressed.npz", **native)
    for name, array in native.items():
        for major in (1, 2, 3):
            with open(folder / f"{name}.v{major}.npy", "wb") as file:
                np.lib.format.write_array(file, array, version=(major, 0))
        np.save(folder / f"{name}.fortran.npy", array.copy(order="F"))
        np.save(folder / f"{name}.big.npy", array.astype(array.dtype.newbyteorder(">")))
    np.save(folder / "objects.npy", np.array([{}], dtype=object))

    weights, inputs = mlp()
    save_file(weights, folder / "mlp.safetensors")
    np.save(folder / "inputs.npy", inputs)


def assert_same(found: Arrays, expected: Arrays) -> None:
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, name, strict=True)


def metadata(file: Path) -> dict[str, str]:
    with safe_open(file, "numpy") as opened:
        return dict(opened.metadata())


def check(folder: Path) -> None:
    with np.errstate(invalid="ignore"):
        arrays = {n: a.astype(TYPES[n.split("-")[0]]) for n, a in samples().items()}
    assert_same(load_file(folder / "all.safetensors"), arrays)
    assert metadata(folder / "all.safetensors") == METADATA
    assert_same(dict(np.load(folder / "plain.npz")), arrays)
    assert_same(dict(np.load(folder / "compressed.npz")), arrays)
    assert_same({name: np.load(folder / f"{name}.npy") for name in arrays}, arrays)

    weights, inputs = mlp()
    assert_same(load_file(folder / "mlp.safetensors"), weights)
    hidden = np.maximum(inputs @ weights["0.weight"].T + weights["0.bias"], 0)
    outputs = hidden @ weights["2.weight"].T + weights["2.bias"]
    np.testing.assert_allclose(np.load(folder / "outputs.npy"), outputs, atol=1e-5)

    run = load_file(folder / "run.safetensors")
    assert run["model.hidden.weight"].shape == (8, 3)
    assert run["optimizer.hidden.weight.exp_avg_sq"].min() >= 0
    assert run["optimizer.hidden.weight.step"] == 7
    assert metadata(folder / "run.safetensors")["ndspace.checkpoint"] == "1"


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))
