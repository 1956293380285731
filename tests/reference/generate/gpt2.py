"""A tiny random GPT-2 as a Hugging Face folder, and what `transformers` makes of it."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel

from .fixture import FOLDER, Fixture


def generate(fixture: Fixture) -> None:
    """Records a prompt and its greedy continuation, and the losses of a fine-tune that passes its last row."""
    config = GPT2Config(vocab_size=64, n_positions=80, n_embd=16, n_layer=2, n_head=2)
    config.bos_token_id = config.eos_token_id = None
    model = GPT2LMHeadModel(config).eval()
    # Large weights and biases, or the model would repeat one token whatever the cache held.
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, mean=float("ln_" in name and "weight" in name), std=0.5)
    model.save_pretrained(FOLDER / "tiny-gpt2")
    (FOLDER / "tiny-gpt2" / "generation_config.json").unlink()
    ids = torch.randint(64, [1, 37])
    fixture.tensors["prompt"] = ids[0]
    for _ in range(40):
        ids = torch.cat([ids, model(ids).logits[:, -1:].argmax(2)], 1)
    fixture.tensors["continuation"] = ids[0, 37:].clone()

    rows, losses = torch.randint(64, [10, 81]), []
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2, weight_decay=0.1)
    for step in range(6):
        batch = rows[torch.arange(4 * step, 4 * step + 4) % len(rows)]
        loss = torch.nn.functional.cross_entropy(model(batch[:, :-1]).logits.flatten(0, 1), batch[:, 1:].flatten())
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.item())
    fixture.tensors |= {"rows": rows.to(torch.uint8), "losses": torch.tensor(losses)}
