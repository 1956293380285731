"""The models in PyTorch, set up for speed, and the files from which every library starts."""

import sys
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

sys.path.append(str(Path(__file__).parents[2] / "tests/reference"))
from generate.models import Lstm, Transformer

BATCHES, ALPHABET, CONTEXT, WIDTH, HEADS = 16, 96, 64, 128, 4
LEARNING_RATE = 1e-3


def build(name: str) -> nn.Module:
    """A new model."""
    relu = nn.ReLU(inplace=True)
    if name == "mlp":
        return nn.Sequential(nn.Linear(784, 256), relu, nn.Linear(256, 128), relu, nn.Linear(128, 10))
    if name == "cnn":
        # Pooling before the ReLU gives the same values for less work.
        first, second = ([nn.Conv2d(a, b, 3, padding=1), nn.MaxPool2d(2), relu] for a, b in [(1, 16), (16, 32)])
        return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(32 * 7 * 7, 128), relu, nn.Linear(128, 10))
    if name == "lstm":
        return Lstm(ALPHABET, WIDTH)
    return Transformer(ALPHABET, CONTEXT, WIDTH, HEADS, 24 if name.startswith("deep") else 2)


def write_problem(name: str, file: Path) -> None:
    """Saves first weights and random batches."""
    torch.manual_seed(0)
    tensors = dict(build(name).state_dict())
    if name in ("mlp", "cnn"):
        tensors["inputs"] = torch.rand(BATCHES, 64, *([784] if name == "mlp" else [1, 28, 28]))
        tensors["ids"] = torch.randint(10, [BATCHES, 64])
    else:
        tensors["ids"] = torch.randint(ALPHABET, [BATCHES, 16, CONTEXT + 1])
    save_file(tensors, file)


class FusedLstm(nn.Module):
    """`Lstm` through PyTorch's kernel for whole sequences."""

    def __init__(self, model: Lstm) -> None:
        super().__init__()
        self.embedding, self.head = model.embedding, model.head
        self.lstm = nn.LSTM(WIDTH, WIDTH, batch_first=True)
        self.lstm.load_state_dict({f"{k}_l0": v for k, v in model.cell.state_dict().items()})
        self.state: tuple[Tensor, Tensor] | None = None

    def forward(self, window: Tensor) -> Tensor:
        """The loss of one window, whose state passes to the next."""
        outputs, (h, c) = self.lstm(self.embedding(window[:, :-1]), self.state)
        self.state = (h.detach(), c.detach())
        return functional.cross_entropy(self.head(outputs).flatten(0, 1), window[:, 1:].flatten())


def trainer(name: str, file: Path, channels_last: bool = False) -> Callable[[], float]:
    """A function that takes one step and gives its loss."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    tensors, model = load_file(file), build(name)
    ids, inputs = tensors.pop("ids"), list(tensors.pop("inputs", torch.zeros(0)))
    model.load_state_dict(tensors)
    if isinstance(model, Lstm):
        model = FusedLstm(model)
    if channels_last:
        for parameter in filter(lambda p: p.dim() == 4, model.parameters()):
            parameter.data = parameter.data.clone(memory_format=torch.channels_last)
        inputs = [x.clone(memory_format=torch.channels_last) for x in inputs]
    adam, steps = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True), 0

    def step() -> float:
        nonlocal steps
        batch, steps = steps % BATCHES, steps + 1
        loss = functional.cross_entropy(model(inputs[batch]), ids[batch]) if inputs else model(ids[batch])
        torch.autograd.backward(loss)
        adam.step()
        adam.zero_grad()
        return loss.item()

    return step
