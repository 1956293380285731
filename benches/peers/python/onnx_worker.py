"""onnxruntime's side of `networks.py`. It imports no PyTorch, so that its memory is its own."""

from collections.abc import Callable

import numpy as np
import onnxruntime
from protocol import Job, checksum, serve
from safetensors.numpy import load_file


def session(model: str) -> onnxruntime.InferenceSession:
    """One thread, and the default of every optimisation, blocked layouts included."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def repeated(forward: Callable[[], np.ndarray]) -> Job:
    """Work whose result never changes."""
    total = checksum(np.abs(forward()))
    return Job(forward, lambda: total)


def resnet18(file: str, model: str) -> Job:
    """The logits of some images."""
    net, inputs = session(model), {"images": load_file(file)["images"]}
    return repeated(lambda: net.run(None, inputs)[0])


def minilm(file: str, model: str) -> Job:
    """The embeddings of some sentences."""
    net, ids = session(model), load_file(file)["ids"]
    given = {"input_ids": ids, "attention_mask": ids != 0, "token_type_ids": np.zeros_like(ids)}
    inputs = {it.name: given[it.name].astype(it.type.removeprefix("tensor(")[:-1]) for it in net.get_inputs()}
    counts = (ids != 0).astype(np.float32)[:, None]

    def forward() -> np.ndarray:
        sums = (counts @ net.run(None, inputs)[0])[:, 0]
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    return repeated(forward)


if __name__ == "__main__":
    serve(f"onnxruntime {onnxruntime.__version__}", resnet18, minilm)
