"""Checks the `gpt2` example on distilbert/distilgpt2, which it downloads.

distilgpt2.py EXAMPLE   compares the built example with the recorded results (needs huggingface_hub)
distilgpt2.py --record  records what `transformers` generates
"""

import json
import subprocess
import sys
from pathlib import Path

from huggingface_hub import snapshot_download

RECORD = Path(__file__).parent / "fixtures/distilgpt2.json"
FILES = ["config.json", "model.safetensors", "vocab.json", "merges.txt", "tokenizer*.json"]
PROMPTS = [
    "The lighthouse keeper opened the door and",
    "In 1969, 3 men didn't stay home:  they're\n\n  famous because",
    "fn main() {\n\tlet x = 42;",
    "Ça coûte 5 € à Zürich, 東京 or दिल्ली 🙂<|endoftext|>Prices",
]


def record(folder: str) -> None:
    """Writes 40 greedy tokens of each prompt, or those before the end of the text."""
    from transformers import GPT2LMHeadModel, GPT2Tokenizer

    model, tokenizer = GPT2LMHeadModel.from_pretrained(folder), GPT2Tokenizer.from_pretrained(folder)
    lines = []
    for prompt in PROMPTS:
        inputs = tokenizer(prompt, return_tensors="pt")
        ids = inputs.input_ids[0].tolist()
        new = model.generate(**inputs, max_new_tokens=40, do_sample=False)[0, len(ids) :].tolist()
        new = [token for token in new if token != tokenizer.eos_token_id]
        text = tokenizer.decode(new, clean_up_tokenization_spaces=False)
        lines.append(json.dumps({"prompt": prompt, "ids": ids, "new": new, "text": text}))
    RECORD.write_text("[\n" + ",\n".join(lines) + "\n]\n")


def check(folder: str, example: str) -> None:
    """Runs each prompt as ids and as text."""
    for case in json.loads(RECORD.read_text()):
        for flag, given, want in [
            ("--token-ids", ",".join(map(str, case["ids"])), ",".join(map(str, case["new"]))),
            ("--prompt", case["prompt"], case["prompt"] + case["text"]),
        ]:
            command = [example, "--weights", folder, "--tokens", "40", flag, given]
            got = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.decode(errors="replace")
            if got != want + "\n":
                raise SystemExit(f"{flag} {given!r} gave\n{got!r}, not\n{want!r}")
        print(f"same as transformers: {case['prompt']!r}")


if __name__ == "__main__":
    weights = snapshot_download("distilbert/distilgpt2", allow_patterns=FILES)
    if sys.argv[1] == "--record":
        record(weights)
    else:
        check(weights, sys.argv[1])
