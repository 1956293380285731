"""PyTorch's side of `networks.py`."""

import torch
from protocol import Job, checksum, serve
from safetensors.torch import load_file
from torch.nn import functional
from torchvision.models import ResNet, resnet18

LAYOUTS = {"planes": torch.contiguous_format, "channels-last": torch.channels_last}


def pretrained(folder: str) -> ResNet:
    """ResNet-18, with the weights in a Hugging Face folder."""
    with torch.device("meta"):
        model = resnet18()
    model.load_state_dict(load_file(f"{folder}/model.safetensors"), assign=True)
    return model


def export(folder: str, path: str) -> Job:
    """A job of one step, which writes ResNet-18 as ONNX with its batch norms folded in."""
    model, images = pretrained(folder).eval(), (torch.zeros(1, 3, 224, 224),)
    axes = {"images": {0: "batch"}}
    return Job(
        lambda: torch.onnx.export(model, images, path, input_names=["images"], dynamic_axes=axes, dynamo=False),
        lambda: 0.0,
    )


def conv(file: str, stride: str, groups: str, layout: str) -> Job:
    """One convolution, whose operands and result all have this layout."""
    tensors = load_file(file)
    images, weight = (tensors[name].clone(memory_format=LAYOUTS[layout]) for name in ["images", "weight"])

    def forward() -> torch.Tensor:
        return functional.conv2d(images, weight, None, int(stride), weight.shape[3] // 2, groups=int(groups))

    total = checksum(forward().abs().contiguous().numpy())
    return Job(forward, lambda: total)


def learn(file: str, folder: str) -> Job:
    """ResNet-18's steps with the fused SGD, in the layout that oneDNN prefers."""
    model, batch = pretrained(folder).to(memory_format=torch.channels_last), load_file(file)
    images, labels = batch["images"].to(memory_format=torch.channels_last), batch["labels"].long()
    sgd, latest = torch.optim.SGD(model.parameters(), 1e-4, momentum=0.9, fused=True), [0.0]

    def step() -> None:
        loss = functional.cross_entropy(model(images), labels)
        torch.autograd.backward(loss)
        sgd.step()
        sgd.zero_grad()
        latest[0] = loss.item()

    return Job(step, lambda: latest[0])


if __name__ == "__main__":
    torch.set_flush_denormal(True)
    serve(f"PyTorch {torch.__version__.partition('+')[0]}", export, conv, learn)
