"""Fetches the models that `downloaded.rs` checks, or records what PyTorch computes with them.

downloaded.py minilm|resnet18|smollm2   prints that model's folder (needs huggingface_hub)
downloaded.py --record                  rewrites the fixtures (also needs transformers and timm)
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from huggingface_hub import snapshot_download

if TYPE_CHECKING:
    from torch import Tensor

RECORD = Path(__file__).parent / "fixtures/downloaded.safetensors"
MODELS = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "resnet18": "timm/resnet18.a1_in1k",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
FILES = ["config.json", "model.safetensors", "vocab.txt", "tokenizer*.json"]
# The longest has more tokens than one block of queries.
SENTENCES = [
    "Yes.",
    (
        "The lighthouse keeper opened the door, climbed all one hundred and twelve steps, trimmed the wick, "
        "and watched the fishing boats come home through the fog before he wrote the day into his log."
    ),
    "A short sentence is padded to the longest.",
]


def fetch(name: str) -> str:
    """The folder of one of `MODELS`."""
    return str(snapshot_download(MODELS[name], allow_patterns=FILES))


def minilm() -> dict[str, Tensor]:
    """Some of the hidden states of a padded batch, and its sentence embeddings."""
    from torch.nn import functional
    from transformers import AutoModel, AutoTokenizer

    folder = fetch("minilm")
    batch = AutoTokenizer.from_pretrained(folder)(SENTENCES, padding=True, return_tensors="pt")
    states = AutoModel.from_pretrained(folder)(**batch).last_hidden_state
    embeddings = functional.normalize((states * batch.attention_mask[..., None]).sum(1))
    return {"ids": batch.input_ids.int(), "states": states[..., ::48], "embeddings": embeddings}


def resnet18() -> dict[str, Tensor]:
    """The losses of five steps with frozen batch norms, and some of the logits after them."""
    import timm
    import torch
    from torch.nn import functional

    model = timm.create_model("resnet18", checkpoint_path=f"{fetch('resnet18')}/model.safetensors").train()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.eval().requires_grad_(False)
    torch.manual_seed(0)
    pixels = functional.interpolate(torch.rand(2, 3, 6, 6) * 255, size=(40, 48), mode="bilinear").to(torch.uint8)
    images, labels = pixels / 64 - 2, torch.tensor([7, 850])
    sgd = torch.optim.SGD(model.parameters(), 1e-4, momentum=0.9)
    losses = []
    for _ in range(5):
        loss = functional.cross_entropy(model(images), labels, label_smoothing=0.1)
        sgd.zero_grad()
        torch.autograd.backward(loss)
        sgd.step()
        losses.append(loss.item())
    print("resnet18's losses:", losses)
    logits = model.eval()(images)[:, ::10]
    return {"images": pixels, "labels": labels.int(), "losses": torch.tensor(losses), "logits": logits}


def record_smollm2() -> None:
    """Writes a prompt, the greedy ids after it, and some logits of the last. Arithmetic is in float32."""
    import torch
    from safetensors.torch import save_file
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = fetch("smollm2")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer("The lighthouse keeper opened the door and", return_tensors="pt").input_ids
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    output = model.generate(
        prompt, max_new_tokens=12, do_sample=False, output_logits=True, return_dict_in_generate=True
    )
    ids = output.sequences[0, prompt.shape[1] :]
    print("smollm2 goes on:", tokenizer.decode(ids))
    tensors = {"prompt": prompt[0].int(), "ids": ids.int(), "logits": output.logits[-1][:, ::256].contiguous()}
    save_file(tensors, RECORD.with_name("smollm2.safetensors"))


def record() -> None:
    """Writes the fixture of the other models."""
    from safetensors.torch import save_file

    tensors = {f"{run.__name__}/{key}": value for run in [minilm, resnet18] for key, value in run().items()}
    save_file({key: value.detach().contiguous() for key, value in tensors.items()}, RECORD)


if __name__ == "__main__":
    if sys.argv[1] == "--record":
        record()
        record_smollm2()
    else:
        print(fetch(sys.argv[1]))
