"""PyTorch's side of `dcgan.py`: the networks of its DCGAN tutorial."""

from pathlib import Path

import torch
from protocol import Job, serve
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

NOISE = 100


def networks(width: int) -> nn.ModuleList:
    """The generator and the discriminator."""
    maker, inputs = nn.Sequential(), NOISE
    for outputs in [8 * width, 4 * width, 2 * width, width]:
        stride, padding = (2, 1) if len(maker) else (1, 0)
        maker.append(nn.ConvTranspose2d(inputs, outputs, 4, stride, padding, bias=False))
        maker.extend([nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)])
        inputs = outputs
    maker.extend([nn.ConvTranspose2d(width, 3, 4, 2, 1, bias=False), nn.Tanh()])
    critic = nn.Sequential(nn.Conv2d(3, width, 4, 2, 1, bias=False), nn.LeakyReLU(0.2, inplace=True))
    for inputs in [width, 2 * width, 4 * width]:
        critic.append(nn.Conv2d(inputs, 2 * inputs, 4, 2, 1, bias=False))
        critic.extend([nn.BatchNorm2d(2 * inputs), nn.LeakyReLU(0.2, inplace=True)])
    critic.append(nn.Conv2d(8 * width, 1, 4, bias=False))
    return nn.ModuleList([maker, critic])


def write(width: str, weights: str, batch: str, rows: str) -> Job:
    """Saves the weights and the batch from which every side starts."""
    torch.manual_seed(0)
    save_file(networks(int(width)).state_dict(), Path(weights))
    images, noise = torch.rand(int(rows), 3, 64, 64) * 2 - 1, torch.randn(int(rows), NOISE, 1, 1)
    save_file({"images": images, "noise": noise}, Path(batch))
    return Job(float, float)


def dcgan(width: str, weights: str, batch: str, layout: str) -> Job:
    """Steps with the fused Adam. The discriminator gets no gradients from the generator's loss."""
    both = networks(int(width))
    both.load_state_dict(load_file(weights))
    order = {"planes": torch.contiguous_format, "channels-last": torch.channels_last}[layout]
    for weight in both.parameters():
        if weight.ndim == 4:
            weight.data = weight.data.contiguous(memory_format=order)
    maker, critic = both
    real, noise = (load_file(batch)[name].clone(memory_format=order) for name in ["images", "noise"])
    zeros, ones, total = torch.zeros(len(real), 1, 1, 1), torch.ones(len(real), 1, 1, 1), 0.0
    adams = {net: torch.optim.Adam(net.parameters(), 2e-4, (0.5, 0.999), fused=True) for net in both}

    def learn(net: nn.Module, *examples: tuple[Tensor, Tensor]) -> float:
        total = 0.0
        for images, labels in examples:
            loss = functional.binary_cross_entropy_with_logits(critic(images), labels)
            torch.autograd.backward(loss)
            total += loss.item()
        adams[net].step()
        adams[net].zero_grad()
        return total

    def step() -> None:
        nonlocal total
        fake = maker(noise)
        total = learn(critic.requires_grad_(True), (real, ones), (fake.detach(), zeros))
        critic.requires_grad_(False)
        total += learn(maker, (fake, ones))

    return Job(step, lambda: total)


if __name__ == "__main__":
    torch.set_flush_denormal(True)
    serve(f"PyTorch {torch.__version__.split('+')[0]}", write, dcgan)
