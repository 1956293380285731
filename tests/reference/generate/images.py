"""Convolution, pooling, batch normalisation, and twenty steps of two CNNs."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from .fixture import Fixture


def pair(fixture: Fixture, low: int, high: int) -> list[int]:
    """A random setting for the two axes of an image."""
    return [fixture.random.randint(low, high) for _ in range(2)]


def convolutions(fixture: Fixture) -> None:
    """Random settings. Each case's arguments are the stride, padding, dilation and groups."""
    for n in range(14):
        groups, (inputs, outputs) = fixture.random.choice([1, 1, 2, 3]), pair(fixture, 1, 3)
        if n < 2:
            groups, inputs, outputs = [(9, 1, 1), (1, 2, 17)][n]
        kernel, stride = pair(fixture, 1, 3), pair(fixture, 1, 3)
        padding, dilation = pair(fixture, 0, 2), pair(fixture, 1, 2)
        least = [max(1, (k - 1) * d + 1 - 2 * p) for k, d, p in zip(kernel, dilation, padding, strict=True)]
        size = [side + fixture.random.randint(0, 3) for side in least]
        batch = 0 if n == 2 else fixture.random.randint(1, 2)
        x = fixture.values([batch, groups * inputs, *size], nan=n % 5 == 4)
        weight, bias = fixture.values([groups * outputs, inputs, *kernel]), fixture.values([groups * outputs])
        conv = partial(torch.conv2d, stride=stride, padding=padding, dilation=dilation, groups=groups)
        operands = [x, weight, bias] if n % 3 else [x, weight]
        fixture.case("conv2d", conv, operands, [*stride, *padding, *dilation, groups])


def pools(fixture: Fixture) -> None:
    """Random settings. Each case's arguments are the kernel, stride and padding."""
    for n in range(8):
        kernel, stride = pair(fixture, 1, 4), pair(fixture, 1, 3)
        padding = [fixture.random.randint(0, k // 2) for k in kernel]
        size = [k + fixture.random.randint(0, 3) for k in kernel]
        x = fixture.values([n % 3, fixture.random.randint(1, 3), *size], nan=n == 4)
        # Whole numbers make ties, which decide where a maximum's gradient goes.
        x = x.round() if n % 2 else x
        for op in ["max_pool2d", "avg_pool2d"]:
            pool = partial(getattr(functional, op), kernel_size=kernel, stride=stride, padding=padding)
            fixture.case(op, pool, [x], [*kernel, *stride, *padding])


def normalised(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Batch normalisation by the batch's own statistics."""
    return functional.batch_norm(x, None, None, weight, bias, training=True)


def evaluated(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Batch normalisation by the running statistics after two training passes over `x`."""
    mean, variance = torch.zeros_like(weight), torch.ones_like(weight)
    for _ in range(2):
        functional.batch_norm(x.detach(), mean, variance, training=True)
    return functional.batch_norm(x, mean, variance, weight, bias)


def cnn(normalise: bool) -> nn.Sequential:
    """The CNN of the `train` example for 8 x 8 images, or one with the other layers."""
    if normalise:
        first = [nn.Conv2d(1, 6, 3, 2, 1, bias=False), nn.BatchNorm2d(6), nn.ReLU()]
        second = [nn.Conv2d(6, 12, 2, padding=1, dilation=2, groups=3), nn.AvgPool2d(2)]
        return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(48, 4))
    first = [nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    second = [nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(128, 16), nn.ReLU(), nn.Linear(16, 4))


def generate(fixture: Fixture) -> None:
    """Records every case."""
    convolutions(fixture)
    pools(fixture)
    shapes = [[6, 3], [5, 11], [2, 3, 5], [2, 2, 3, 3], [1, 3, 2, 4], [0, 2, 3, 3], [3, 2, 2, 2]]
    for shape in shapes:
        inputs = [fixture.values(shape, nan=shape is shapes[-1]), *(fixture.values([shape[1]]) for _ in "wb")]
        fixture.case("batch_norm", normalised, inputs)
        fixture.case("batch_norm_running", evaluated, inputs)

    # Each image is its class's pattern plus noise, so there is something to learn.
    labels = torch.randint(4, [20, 8])
    pixels = (torch.randint(192, [4, 1, 8, 8])[labels] + torch.randint(64, [20, 8, 1, 8, 8])).byte()
    fixture.tensors |= {"pixels": pixels, "labels": labels.byte()}
    for name, model in [("cnn", cnn(False)), ("normalised_cnn", cnn(True))]:
        losses = map(functional.cross_entropy, map(model, pixels / 128 - 1), labels)
        fixture.training(name, model, torch.optim.Adam(model.parameters(), 5e-3), losses)
