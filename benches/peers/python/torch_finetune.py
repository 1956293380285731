"""PyTorch's side of a fine-tune: `torch_finetune.py FOLDER TOKENS.npy WAY STEPS LR`.

`usual` is the loop that most people write. `least` and `lora` use what PyTorch has to save memory:
checkpointing, a chunked head and loss, and an update as soon as each gradient is complete.
It prints a JSON object for each step, with the resident bytes that its imports took.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from peft import LoraConfig, inject_adapter_in_model
from torch import Tensor, nn
from torch.nn import functional
from transformers import GPT2LMHeadModel

BATCH = 4


def resident_bytes() -> int:
    """What this process holds now."""
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) << 10


def adamw(parameters: list[nn.Parameter], lr: float) -> torch.optim.Optimizer:
    """The fused form is the fastest, and makes no temporaries."""
    return torch.optim.AdamW(parameters, lr=lr, weight_decay=0.01, fused=True)


def update_in_backward(parameter: nn.Parameter, lr: float) -> None:
    """Gives the parameter an optimiser of its own, which runs in a hook."""
    optimizer = adamw([parameter], lr)

    def update(_: Tensor) -> None:
        optimizer.step()
        optimizer.zero_grad()

    parameter.register_post_accumulate_grad_hook(update)


def main() -> None:
    """Trains on the rows in order, without dropout."""
    folder, tokens, way, steps, lr = *sys.argv[1:4], int(sys.argv[4]), float(sys.argv[5])
    torch.set_num_threads(1)
    adamw([nn.Parameter(torch.zeros(1))], lr)  # The first optimiser imports more.
    imports, rows = resident_bytes(), torch.from_numpy(np.load(tokens))
    model = GPT2LMHeadModel.from_pretrained(folder, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0, use_cache=False)
    if way == "lora":
        layers = ["c_attn", "c_proj", "c_fc"]
        inject_adapter_in_model(LoraConfig(r=8, lora_alpha=8, target_modules=layers, fan_in_fan_out=True), model)
    trained = [parameter for parameter in model.train().parameters() if parameter.requires_grad]
    optimizer = adamw(trained, lr)
    if way != "usual":
        model.gradient_checkpointing_enable({"use_reentrant": False})
        for parameter in trained:
            update_in_backward(parameter, lr)

    for batch in rows.split(BATCH)[:steps]:
        begun = time.perf_counter()
        hidden, labels = model.transformer(batch[:, :-1]).last_hidden_state.flatten(0, 1), batch[:, 1:].flatten()
        if way == "usual":
            loss = functional.cross_entropy(model.lm_head(hidden), labels)
            torch.autograd.backward(loss)
            optimizer.step()
            optimizer.zero_grad()
        else:
            chunked = nn.LinearCrossEntropyOptions()
            loss = functional.linear_cross_entropy(hidden, model.lm_head.weight, labels, options=chunked)
            torch.autograd.backward(loss)
        step = {"loss": loss.item(), "seconds": time.perf_counter() - begun, "imports": imports}
        print(json.dumps(step), flush=True)


if __name__ == "__main__":
    main()
