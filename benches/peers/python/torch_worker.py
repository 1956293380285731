"""PyTorch's side."""

import re
from collections.abc import Callable
from itertools import accumulate, cycle

import torch
import torch_models
from protocol import LEARNING_RATE, Job, checksum, serve
from safetensors.torch import load_file
from torch import Tensor, nn
from torch_gpt2 import Decoder
from torch_sweep import sweep

Update = Callable[..., Tensor]


def eager(model: nn.Module) -> Update:
    """A step with the fused Adam."""
    adam = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)

    def update(*batch: Tensor) -> Tensor:
        loss = model(*batch)
        torch.autograd.backward(loss)
        adam.step()
        adam.zero_grad()
        return loss

    return update


def compiled(model: nn.Module) -> Update:
    """A step as one compiled graph, with the backward pass and Adam in it."""
    weights = {name: weight.detach() for name, weight in model.named_parameters()}
    moments = {name: (torch.zeros_like(weight), torch.zeros_like(weight)) for name, weight in weights.items()}
    decays = torch.ones(()), torch.ones(())

    def update(*batch: Tensor) -> Tensor:
        grads, loss = torch.func.grad_and_value(lambda w: torch.func.functional_call(model, w, batch))(weights)
        rate = LEARNING_RATE / (1 - decays[0].mul_(0.9))
        scale = (1 - decays[1].mul_(0.999)).rsqrt()
        for name, (mean, square) in moments.items():
            mean.lerp_(grads[name], 0.1)
            square.lerp_(grads[name].square(), 0.001)
            weights[name].sub_(rate * mean / (square.sqrt() * scale + 1e-8))
        return loss

    return torch.compile(update, fullgraph=True, dynamic=False)


def train(name: str, file: str, mode: str) -> Job:
    """Adam steps on the file's batches in turn."""
    model, batches = torch_models.load(name, file)
    update, turns, loss = {"eager": eager, "compiled": compiled}[mode](model), cycle(batches), torch.zeros(())

    def step() -> None:
        nonlocal loss
        loss = update(*next(turns))

    def memory() -> list[int]:
        """The most bytes that PyTorch's allocator holds in a step, beyond those held before it."""
        with torch.profiler.profile(profile_memory=True) as profile:
            step()
        events = profile.profiler.kineto_results.events()
        changes = sorted((e.start_ns(), e.nbytes()) for e in events if e.name() == "[memory]")
        return [max(accumulate(change for _, change in changes))]

    return Job(step, lambda: loss.item(), memory)


def matmul(file: str, form: str) -> Job:
    """A product into an output that is already there."""
    tensors = load_file(file)
    a, b = (tensors[name].clone() for name in "ab")
    a, b = (x.T if letter == "T" else x for x, letter in zip([a, b], form, strict=True))
    product = a @ b
    result = checksum(product.numpy())
    return Job(lambda: torch.mm(a, b, out=product), lambda: result)


def generate(folder: str, first: str, length: str, layout: str) -> Job:
    """One token a step."""
    decoder = Decoder(folder, int(first), int(length), layout == "transposed")
    return Job(decoder.step, lambda: decoder.token)


def write(name: str, file: str) -> Job:
    """Saves the problem from which every side starts."""
    return Job(lambda: torch_models.write_problem(name, file), float)


if __name__ == "__main__":
    torch.set_flush_denormal(True)
    mkl = re.search(r"Math Kernel Library Version (\S+?)(-| )", torch.__config__.show())
    version = f"PyTorch {torch.__version__.split('+')[0]} ({f'MKL {mkl[1]}' if mkl else 'no MKL'})"
    serve(version, train, matmul, generate, sweep, write)
