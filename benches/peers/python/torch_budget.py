"""PyTorch's ways to save activation memory: `torch_budget.py MODEL WAY`.

It takes a forward and a backward pass for each line of its input, and answers in JSON. The line
`memory` asks for the most bytes that its allocator holds in one.
"""

import json
import sys
import time
from collections.abc import Callable
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch_models import ALPHABET, CONTEXT, build


class Checkpointed(nn.Module):
    """A block that keeps only its input."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = block

    def forward(self, x: Tensor) -> Tensor:
        """The block's output."""
        return checkpoint(self.block, x, use_reentrant=False, preserve_rng_state=False)


def normalised(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    """A convolution and its batch norm."""
    return [nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)]


class BasicBlock(nn.Module):
    """ResNet-18's block."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        first, second = normalised(inputs, outputs, 3, stride), normalised(outputs, outputs, 3, 1)
        self.branch = nn.Sequential(*first, nn.ReLU(inplace=True), *second)
        self.shortcut = nn.Sequential(*(normalised(inputs, outputs, 1, stride) if stride > 1 else []))

    def forward(self, x: Tensor) -> Tensor:
        """The block's output."""
        return self.branch(x).add_(self.shortcut(x)).relu_()


def saving(blocks: nn.Sequential, way: str) -> nn.Sequential:
    """The blocks as they are, each under `checkpoint`, or each compiled with this share as its budget."""
    if way == "checkpoint":
        return nn.Sequential(*map(Checkpointed, blocks))
    if way != "eager":
        torch._functorch.config.activation_memory_budget = float(way)
        for block in blocks:
            block.compile(dynamic=False, fullgraph=True)
    return blocks


def transformer(way: str) -> Callable[[], Tensor]:
    """The loss of the 24-block transformer."""
    model, window = build("deep"), torch.randint(ALPHABET, [16, CONTEXT + 1])
    model.blocks = saving(nn.Sequential(*model.get_submodule("blocks").children()), way)
    return lambda: model(window)


def resnet18(way: str) -> Callable[[], Tensor]:
    """The loss of ResNet-18, in the layout that oneDNN prefers."""
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = nn.Sequential(*normalised(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1))
    blocks = saving(nn.Sequential(stem, *map(BasicBlock, widths, widths[1:])), way)
    model = nn.Sequential(blocks, nn.AvgPool2d(7), nn.Flatten(), nn.Linear(512, 1000))
    model.to(memory_format=torch.channels_last)
    images = torch.randn(16, 3, 224, 224).to(memory_format=torch.channels_last)
    labels = torch.randint(1000, [16])
    return lambda: functional.cross_entropy(model(images), labels)


def chain(way: str) -> Callable[[], Tensor]:
    """The loss of 10,000 products, with a checkpoint at every hundredth."""
    normal = functional.normalize(torch.randn(200, 1), dim=0)
    matrix = (torch.eye(200) - 2 * normal @ normal.T).requires_grad_()

    def stretch(x: Tensor) -> Tensor:
        for _ in range(100):
            x = x @ matrix
        return x

    def loss() -> Tensor:
        x = matrix
        for _ in range(100):
            x = stretch(x) if way == "eager" else checkpoint(stretch, x, use_reentrant=False)
        return x.sin().mean()

    return loss


def main() -> None:
    """Answers until the input ends. Gradients accumulate, so that theirs is no new memory."""
    torch.set_num_threads(1)
    torch._dynamo.config.recompile_limit = 16
    loss = {make.__name__: make for make in [transformer, resnet18, chain]}[sys.argv[1]](sys.argv[2])
    for line in sys.stdin:
        if line.strip() == "memory":
            with torch.profiler.profile(profile_memory=True) as profile:
                loss().backward()
            events = profile.profiler.kineto_results.events()
            changes = sorted((e.start_ns(), e.nbytes()) for e in events if e.name() == "[memory]")
            answer = {"held": float(max(accumulate(change for _, change in changes)))}
        else:
            begun = time.perf_counter()
            loss().backward()
            answer = {"seconds": time.perf_counter() - begun}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
