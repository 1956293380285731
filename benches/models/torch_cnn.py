"""One Adam step of a small CNN on 64 images of 28 x 28: PyTorch's twin of `cnn.rs`."""

from collections.abc import Callable
from itertools import cycle

import torch
from torch import nn
from torch.nn import functional

BATCH = 64
BATCHES = 16


def build(channels_last: bool = True) -> Callable[[], float]:
    """Builds the model and its batches. Each call of the result takes one step and gives its loss."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * 7 * 7, 128),
        nn.ReLU(inplace=True),
        nn.Linear(128, 10),
    )
    layout = torch.channels_last if channels_last else torch.contiguous_format
    for parameter in model.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.clone(memory_format=layout)
    images = [torch.rand(BATCH, 1, 28, 28).clone(memory_format=layout) for _ in range(BATCHES)]
    batches = cycle([(x, torch.randint(10, [BATCH])) for x in images])
    adam = torch.optim.Adam(model.parameters(), 1e-3, fused=True)

    def step() -> float:
        x, labels = next(batches)
        adam.zero_grad()
        loss = functional.cross_entropy(model(x), labels)
        torch.autograd.backward(loss)
        adam.step()
        return loss.item()

    return step
