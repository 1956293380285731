"""GPT-2's greedy decoding on bare PyTorch ops, with a key-value cache that is allocated once."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional


class Decoder:
    """Generates `length` tokens from `first`, and then starts again."""

    def __init__(self, folder: str, first: int, length: int, transposed: bool) -> None:
        config = json.loads(Path(folder, "config.json").read_text())
        self.blocks, self.heads, self.width = config["n_layer"], config["n_head"], config["n_embd"]
        self.weights = {}
        for name, weight in load_file(Path(folder, "model.safetensors")).items():
            # Which layout MKL reads faster depends on the processor.
            flip = transposed and ".c_" in name and weight.dim() == 2
            self.weights[name.removeprefix("transformer.")] = weight.T.contiguous().T if flip else weight.clone()
        self.cache = torch.zeros(self.blocks, 2, 1, self.heads, length, self.width // self.heads)
        self.first, self.length, self.position, self.token = first, length, 0, first

    def affine(self, name: str, x: Tensor) -> Tensor:
        """One of the linear layers."""
        return torch.addmm(self.weights[f"{name}.bias"], x, self.weights[f"{name}.weight"])

    def norm(self, name: str, x: Tensor) -> Tensor:
        """One of the layer norms."""
        return functional.layer_norm(x, [self.width], self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    @torch.inference_mode()
    def step(self) -> None:
        """Generates one token."""
        at, table = self.position, self.weights["wte.weight"]
        x = (table[self.token if at else self.first] + self.weights["wpe.weight"][at])[None]
        for n, cache in enumerate(self.cache):
            qkv = self.affine(f"h.{n}.attn.c_attn", self.norm(f"h.{n}.ln_1", x)).view(3, 1, self.heads, 1, -1)
            cache[..., at : at + 1, :] = qkv[1:]
            mixed = functional.scaled_dot_product_attention(qkv[0], *cache[..., : at + 1, :])
            x += self.affine(f"h.{n}.attn.c_proj", mixed.reshape(1, -1))
            hidden = self.affine(f"h.{n}.mlp.c_fc", self.norm(f"h.{n}.ln_2", x))
            x += self.affine(f"h.{n}.mlp.c_proj", functional.gelu(hidden, approximate="tanh"))
        self.token = int(functional.linear(self.norm("ln_f", x), table).argmax())
        self.position = (at + 1) % self.length
