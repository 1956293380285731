"""The models in PyTorch, each as a module from a batch to its loss, and the files that hold them."""

import sys
from pathlib import Path

import torch
from protocol import HEADS
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

sys.path.append(str(Path(__file__).parents[3] / "tests/reference"))
from generate.models import Lstm, Transformer

BATCHES, ALPHABET, CONTEXT, WIDTH = 16, 96, 64, 128


def build(name: str) -> nn.Module:
    """A new model."""
    relu = nn.ReLU(inplace=True)
    if name == "regression":
        return nn.Sequential(nn.Linear(10, 1))
    if name == "mlp":
        return nn.Sequential(nn.Linear(784, 256), relu, nn.Linear(256, 128), relu, nn.Linear(128, 10))
    if name == "cnn":
        # Pooling before the ReLU gives the same values for less work.
        first, second = ([nn.Conv2d(a, b, 3, padding=1), nn.MaxPool2d(2), relu] for a, b in [(1, 16), (16, 32)])
        return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(32 * 7 * 7, 128), relu, nn.Linear(128, 10))
    if name == "lstm":
        return Lstm(ALPHABET, WIDTH)
    return Transformer(ALPHABET, CONTEXT, WIDTH, HEADS, 24 if name == "deep" else 2)


def write_problem(name: str, file: str) -> None:
    """Saves first weights and random batches."""
    torch.manual_seed(0)
    tensors = dict(build(name).state_dict())
    if name == "regression":
        tensors |= {"inputs": torch.rand(BATCHES, 32, 10), "targets": torch.rand(BATCHES, 32, 1)}
    elif name in ("mlp", "cnn"):
        # Centred inputs leave about half the units on, as real images do. Uniform ones switch 80% off.
        tensors["inputs"] = torch.randn(BATCHES, 64, *([784] if name == "mlp" else [1, 28, 28]))
        tensors["targets"] = torch.randint(10, [BATCHES, 64])
    else:
        tensors["windows"] = torch.randint(ALPHABET, [BATCHES, 16, CONTEXT + 1])
    save_file(tensors, file)


class Supervised(nn.Module):
    """A stack of layers with the loss that its targets call for."""

    def __init__(self, layers: nn.Module) -> None:
        super().__init__()
        self.layers = layers

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """The loss of one batch."""
        loss = functional.mse_loss if targets.is_floating_point() else functional.cross_entropy
        return loss(self.layers(inputs), targets)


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


def channels_last(tensor: Tensor) -> Tensor:
    """A copy, with images and filters in the layout that oneDNN prefers."""
    return tensor.clone(memory_format=torch.channels_last if tensor.dim() == 4 else torch.contiguous_format)


def load(name: str, file: str) -> tuple[nn.Module, list[tuple[Tensor, ...]]]:
    """The model, and the arguments of each batch."""
    tensors, model = load_file(file), build(name)
    columns = [tensors.pop(key) for key in ["inputs", "targets", "windows"] if key in tensors]
    model.load_state_dict(tensors)
    for parameter in model.parameters():
        parameter.data = channels_last(parameter.data)
    if isinstance(model, Lstm):
        model = FusedLstm(model)
    elif isinstance(model, nn.Sequential):
        model = Supervised(model)
    return model, [tuple(map(channels_last, batch)) for batch in zip(*columns, strict=True)]
