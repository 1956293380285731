"""Compares values and gradients with PyTorch's, on the inputs of its OpInfo database."""

import argparse
import json
import random
import subprocess
import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from calls import TRANSLATIONS, Call, Lacking
from differences import DIFFERENCES, Result
from torch import Tensor
from torch.testing._internal.common_methods_invocations import op_db

# Relative, and then absolute as a share of the largest finite magnitude, up to that of a long sum.
TOLERANCES = {torch.float32: (2e-5, 2e-6), torch.float64: (1e-11, 1e-13)}
LARGEST_SCALE = 1e4
# Their scores reach the hundreds, and the exponential magnifies the rounding of those on both sides.
SLACK = {"scaled_dot_product_attention": 20}
MOST_SAMPLES, MOST_ELEMENTS = 120, 20_000
# PyTorch has no gradient for some of their inputs. For the other ops, every float gets one.
CHOOSE_THEIR_GRADIENTS = {"batch_norm", "cross_entropy", "binary_cross_entropy_with_logits"}


class Mismatch(Exception):
    pass


class Worker:
    """The program in `main.rs`."""

    def __init__(self, command: Sequence[str]) -> None:
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def compute(self, call: Call, dtype: torch.dtype, watched: list[int], dy: Tensor) -> list[Tensor]:
        """The result, and the gradient of each watched input."""
        to, back = self.process.stdin, self.process.stdout
        assert to and back
        settings = torch.tensor([float(x) for x in call.settings], dtype=torch.float64)
        arrays, data = [], []
        for at, x in enumerate([*call.inputs, settings, dy.flatten()]):
            order = sorted(range(x.ndim), key=x.stride().__getitem__, reverse=True)
            stored = x.detach().permute(order)
            arrays.append(
                {
                    "shape": stored.shape,
                    "order": [order.index(axis) for axis in range(x.ndim)],
                    "has_gaps": not stored.is_contiguous() and x.ndim < 6,
                    "needs_gradient": at in watched,
                }
            )
            data.append(stored.double().numpy().astype("<f8").tobytes())
        request = {"op": call.op, "dtype": f"f{dtype.itemsize * 8}", "arrays": arrays}
        to.write(b"".join([json.dumps(request).encode(), b"\n", *data]))
        to.flush()
        line = back.readline()
        if not line:
            sys.exit(f"the worker ended at {request}, with settings {call.settings}")
        answer = json.loads(line)
        if answer["error"]:
            raise Mismatch(answer["error"])
        return [
            torch.from_numpy(np.frombuffer(back.read(8 * int(np.prod(shape))), "<f8").copy()).reshape(shape)
            for shape in answer["shapes"]
        ]


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def leaf(value: Any, watch: bool) -> Any:
    """Some samples share a graph, or were made while gradients were off."""
    if not isinstance(value, Tensor) or not value.is_floating_point():
        return value
    return value.detach().requires_grad_(watch or value.requires_grad)


class Suite:
    def __init__(self, worker: Worker, everything: bool) -> None:
        self.worker, self.everything = worker, everything
        self.samples: Counter[str] = Counter()
        self.gradients = self.left_out = 0
        self.lacking: Counter[str] = Counter()
        self.explained: Counter[str] = Counter()
        self.failures: dict[str, list[str]] = {}

    def run(self, name: str, info: Any, dtype: torch.dtype) -> None:
        # Where an op has reference inputs, they include its samples.
        chooses = name in CHOOSE_THEIR_GRADIENTS
        samples = info.reference_inputs("cpu", dtype, requires_grad=chooses)
        calls = []
        for sample in list(samples):
            sample = sample.transform(partial(leaf, watch=info.supports_autograd and not chooses))
            try:
                call = TRANSLATIONS[name](sample.input, *sample.args, **sample.kwargs)
                if any(x.ndim > 6 for x in call.inputs):
                    raise Lacking("more than six axes")
                calls.append((sample, call))
            except Lacking as feature:
                self.lacking[f"{name}: {feature}"] += 1
        chosen = calls
        if not self.everything:
            small = [both for both in calls if all(x.numel() <= MOST_ELEMENTS for x in both[1].inputs)]
            chosen = random.Random(0).sample(small, min(len(small), MOST_SAMPLES))
        self.left_out += len(calls) - len(chosen)
        for sample, call in chosen:
            self.samples[name] += 1
            try:
                self.check(name, info, sample, call, dtype)
            except Mismatch as mismatch:
                about = f"{dtype} {[list(x.shape) for x in call.inputs]} {list(call.settings)}"
                self.failures.setdefault(name, []).append(f"{about}: {mismatch}")

    def check(self, name: str, info: Any, sample: Any, call: Call, dtype: torch.dtype) -> None:
        # Our sort is always stable.
        options = sample.kwargs
        if name in ("sort", "argsort"):
            options = dict(zip(["dim", "descending"], sample.args, strict=False)) | options | {"stable": True}
            theirs = call.adapt(info.op(sample.input, **options))
        else:
            theirs = call.adapt(info.op(sample.input, *sample.args, **options))
        watched = [
            at
            for at, x in enumerate(call.inputs)
            if theirs.requires_grad and x.requires_grad and at not in call.constants
        ]
        dy = torch.randn(theirs.shape, dtype=dtype)
        ours, *gradients = self.worker.compute(call, dtype, watched, dy)
        if call.reshaped and ours.numel() == theirs.numel():
            ours = ours.reshape(theirs.shape)
        self.compare(name, False, Result(call.inputs, theirs.detach().double(), ours), dtype)
        if not watched:
            return
        # PyTorch carries our gradients back through the translation, to the sample's own tensors.
        given = tensors_in([sample.input, sample.args, list(sample.kwargs.values())])
        sources = [x for x in given if x.requires_grad]
        inputs = [call.inputs[at] for at in watched]
        if [x.shape for x in gradients] != [x.shape for x in inputs]:
            raise Mismatch(f"the gradients have shapes {[x.shape for x in gradients]}")
        found = torch.autograd.grad(
            inputs, sources, [x.to(dtype) for x in gradients], retain_graph=True, allow_unused=True
        )
        wanted = torch.autograd.grad(theirs, sources, dy, retain_graph=True, materialize_grads=True)
        for want, got in zip(wanted, found, strict=True):
            if got is not None:
                self.gradients += 1
                self.compare(name, True, Result(call.inputs, want.double(), got.double()), dtype)

    def compare(self, name: str, is_gradient: bool, result: Result, dtype: torch.dtype) -> None:
        ours, theirs = result.ours, result.theirs
        what = "gradient" if is_gradient else "value"
        if ours.shape != theirs.shape:
            raise Mismatch(f"the {what} has shape {ours.shape}, not {theirs.shape}")
        if theirs.numel() == 0:
            return
        relative, absolute = (bound * SLACK.get(name, 1) for bound in TOLERANCES[dtype])
        scale = theirs.nan_to_num(0, 0, 0).abs().max().clamp(1, LARGEST_SCALE).item()
        wrong = ~torch.isclose(ours, theirs, relative, absolute * scale, equal_nan=True)
        for difference in DIFFERENCES:
            if name in difference.ops.split() and difference.of_gradient == is_gradient and wrong.any():
                explained = wrong & difference.explains(result)
                self.explained[f"{name}: {difference.reason}"] += int(explained.any())
                wrong &= ~explained
        if wrong.any():
            at = [x.detach().expand(wrong.shape)[wrong][:4].tolist() for x in result.inputs if x.shape == wrong.shape]
            raise Mismatch(
                f"{int(wrong.sum())} of the {what}: {ours[wrong][:4].tolist()}, not {theirs[wrong][:4].tolist()}, at {at}"
            )

    def report(self) -> None:
        for title, counts in [("Arguments that we lack", self.lacking), ("Deliberate differences", +self.explained)]:
            print(f"{title}:")
            for what, count in sorted(counts.items()):
                print(f"{count:6} {what}")
        for name, failures in self.failures.items():
            print(f"FAILED {name}, {len(failures)} times:", *failures[:3], sep="\n    ")
        print(
            f"{len(self.samples)} ops, {self.samples.total()} samples and {self.gradients} gradients in f32 and f64 "
            f"against PyTorch {torch.__version__}: {sum(map(len, self.failures.values()))} failed, "
            f"{self.lacking.total()} lack an argument, {self.left_out} left to --all"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="run every sample")
    parser.add_argument("--only", default="", help="a part of the ops' names")
    parser.add_argument("worker", nargs="+", help="the command that starts the worker")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    infos = {info.full_name.removeprefix("nn.functional."): info for info in op_db}
    suite = Suite(Worker(arguments.worker), arguments.all)
    for name in filter(lambda name: arguments.only in name, TRANSLATIONS):
        for dtype in TOLERANCES if name in infos else []:
            suite.run(name, infos[name], dtype)
        if not suite.samples[name]:
            suite.failures.setdefault(name, []).append("no sample ran")
    suite.report()
    sys.exit(bool(suite.failures) or not suite.samples)


if __name__ == "__main__":
    main()
