"""NumPy's side."""

import numpy as np
from protocol import Job, checksum, serve
from safetensors.numpy import load_file


def matmul(file: str, form: str) -> Job:
    """A product into an output that is already there."""
    tensors = load_file(file)
    a, b = (tensors[name].T if letter == "T" else tensors[name] for name, letter in zip("ab", form, strict=True))
    product = a @ b
    result = checksum(product)
    return Job(lambda: np.matmul(a, b, out=product), lambda: result)


if __name__ == "__main__":
    blas = np.show_config("dicts")["Build Dependencies"]["blas"]
    serve(f"NumPy {np.__version__} ({blas['name']} {blas['version']})", matmul)
