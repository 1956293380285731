"""PyTorch's side of `jobs.rs`, on the device that its argument names. Its jobs write the files that ours read."""

import sys
from collections.abc import Callable
from functools import partial
from itertools import cycle, pairwise
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

sys.path.append(str(Path(__file__).resolve().parents[1] / "peers/python"))
import torch_sweep
from protocol import Job, checksum, serve
from sweep_ops import OPS
from torch_models import BATCHES, Supervised, Transformer, channels_last
from torch_worker import eager

DEVICE = torch.device(sys.argv[1])
ON_GPU = DEVICE.type == "cuda"
LAYERS: dict[str, Callable[..., Tensor]] = {
    "matmul": torch.matmul,
    "conv2d": partial(functional.conv2d, padding=1),
    "attention": partial(functional.scaled_dot_product_attention, is_causal=True),
    "layer_norm": lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
}


def peak_bytes() -> list[int]:
    """The most that the GPU's allocator hands out in a step, beyond what it had before."""
    if not ON_GPU:
        return []
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    LATEST.step()
    return [torch.cuda.max_memory_allocated() - before]


# Only the latest job keeps its memory.
LATEST = Job(float, float, peak_bytes, torch.cuda.synchronize if ON_GPU else float)


def begin(precision: str) -> None:
    """Frees the last job, and holds products and convolutions to `f32` or allows them `tf32`."""
    LATEST.step, LATEST.result = float, float
    torch.cuda.empty_cache()
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision == "tf32"


def ready(step: Callable[[], object], result: Callable[[], float]) -> Job:
    """The job, with nothing left in the GPU's queue."""
    LATEST.step, LATEST.result = step, result
    LATEST.wait()
    return LATEST


def numbers(text: str) -> list[int]:
    """A list with commas between."""
    return [int(word) for word in text.split(",")]


def placed(tensor: Tensor) -> Tensor:
    """On the device, and on the CPU in the layout that oneDNN prefers."""
    return tensor.to(DEVICE) if ON_GPU else channels_last(tensor)


def sweep(precision: str, op: str, axis: str, a: str, b: str, _: str) -> Job:
    """One op of the sweep. A copy to the GPU keeps the strides of a dense operand."""
    begin(precision)
    case = torch_sweep.Case("f32", axis, a, b)
    for name in ["a", "b", "indices", *["picks"] * (op in ("gather", "scatter_add"))]:
        setattr(case, name, getattr(case, name).to(DEVICE))
    step = partial(OPS[op].run, torch, case)
    result = torch_sweep.checksum(step().cpu())
    return ready(step, lambda: result)


def layer(precision: str, op: str, direction: str, shapes: str, file: str) -> Job:
    """One op on random operands, alone or with a loss and the gradients of all of them."""
    begin(precision)
    backward = direction == "backward"
    stored = {str(n): torch.randn(numbers(shape)) for n, shape in enumerate(shapes.split(";"))}
    operands = [tensor.to(DEVICE, copy=True).requires_grad_(backward) for tensor in stored.values()]
    if backward:
        stored["target"] = torch.randn(LAYERS[op](*operands).shape)
        target = stored["target"].to(DEVICE)
    save_file(stored, file)

    def step() -> tuple[Tensor, ...]:
        output = LAYERS[op](*operands)
        return torch.autograd.grad(functional.mse_loss(output, target), operands) if backward else (output,)

    result = sum(checksum(tensor.abs().cpu().numpy()) for tensor in step())
    return ready(step, lambda: result)


def classifier(kind: str, sizes: list[int], side: int) -> nn.Sequential:
    """As `dense` and `convolutional` in `ours/networks.rs`."""
    relu, layers = nn.ReLU(inplace=True), list[nn.Module]()
    if kind == "cnn":
        for inputs, outputs in pairwise(sizes):
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), relu]
            side //= 2
        layers.append(nn.Flatten())
        sizes = [sizes[-1] * side * side, 128, 10]
    for inputs, outputs in pairwise(sizes):
        layers += [nn.Linear(inputs, outputs), relu]
    return nn.Sequential(*layers[:-1])


def train(precision: str, kind: str, sizes: str, batch: str, file: str) -> Job:
    """Adam steps on random batches of this shape, in turn."""
    begin(precision)
    shape = [BATCHES, *numbers(batch)]
    net: nn.Module
    if kind == "transformer":
        alphabet, width, heads, blocks = numbers(sizes)
        net = Transformer(alphabet, shape[-1] - 1, width, heads, blocks)
        data = {"windows": torch.randint(alphabet, shape)}
    else:
        net = classifier(kind, numbers(sizes), shape[-1])
        data = {"inputs": torch.randn(shape), "targets": torch.randint(10, shape[:2])}
    save_file(net.state_dict() | data, file)
    model = net if kind == "transformer" else Supervised(net)
    for parameter in model.parameters():
        parameter.data = placed(parameter.data)
    turns = cycle([tuple(map(placed, columns)) for columns in zip(*data.values(), strict=True)])
    update, loss = eager(model), torch.zeros(())

    def step() -> None:
        nonlocal loss
        loss = update(*next(turns))

    return ready(step, lambda: loss.item())


if __name__ == "__main__":
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    serve(f"PyTorch {torch.__version__}", sweep, layer, train)
