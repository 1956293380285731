"""Records cases in the layout that `harness.rs` reads."""

import json
import math
import random
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

FOLDER = Path(__file__).parent.parent / "fixtures"


class Fixture:
    """One file. All cases of an op share one flat tensor, which keeps the header small."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.random = random.Random(0)
        self.tensors: dict[str, Tensor] = {}
        self.cases: dict[str, list[dict[str, object]]] = {}
        torch.manual_seed(0)
        torch.set_num_threads(1)

    def shape(self, rank: int, longest: int = 4) -> list[int]:
        """A random shape with no empty axis."""
        return [self.random.randint(1, longest) for _ in range(rank)]

    def values(self, shape: Sequence[int], nan: bool = False) -> Tensor:
        """Normal values that f32 holds exactly, one of them NaN if asked."""
        values = torch.randn(list(shape)).double()
        if nan and values.numel() > 0:
            values.view(-1)[self.random.randrange(values.numel())] = math.nan
        return values

    def case(
        self,
        op: str,
        function: Callable[..., Tensor],
        inputs: Sequence[Tensor],
        args: Sequence[float] = (),
    ) -> None:
        """Records `function(*inputs)` in f64 and, if it has them, its gradients."""
        inputs = [x.clone().requires_grad_() for x in inputs]
        output = function(*inputs)
        arrays = [*inputs, output]
        if output.requires_grad:
            dy = self.values(output.shape)
            arrays += [dy, *torch.autograd.grad(output, inputs, dy, materialize_grads=True)]
        flat = [self.tensors.get(op, torch.zeros(0)), *(x.detach().flatten() for x in arrays)]
        self.tensors[op] = torch.cat([x.double() for x in flat])
        self.cases.setdefault(op, []).append(
            {"inputs": len(inputs), "shapes": [list(x.shape) for x in arrays], "args": list(args)}
        )

    def training(self, name: str, model: nn.Module, optimizer: torch.optim.Optimizer, losses: Iterable[Tensor]) -> None:
        """Records the model's first weights, then takes a step on each of `losses`, a generator."""
        for key, value in model.state_dict().items():
            self.tensors[f"{name}/{key}"] = value.clone()
        history = []
        for loss in losses:
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            history.append(loss.item())
        self.tensors[f"{name}/losses"] = torch.tensor(history)

    def save(self) -> None:
        """Writes the file."""
        cases = json.dumps({"torch": torch.__version__, "cases": self.cases}, separators=(",", ":"))
        save_file(self.tensors, FOLDER / f"{self.name}.safetensors", {"index": cases})
