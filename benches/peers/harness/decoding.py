"""Whole programs that generate text: our `gpt2` example, and llama.cpp on the same weights."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from safetensors.numpy import load_file

TOKENS = 32
# GGUF's names for GPT-2's tensors.
NAMES = {
    "wte": "token_embd",
    "wpe": "position_embd",
    "ln_f": "output_norm",
    "ln_1": "attn_norm",
    "ln_2": "ffn_norm",
    "attn.c_attn": "attn_qkv",
    "attn.c_proj": "attn_output",
    "mlp.c_fc": "ffn_up",
    "mlp.c_proj": "ffn_down",
}


def on_one_core(*command: object) -> list[str]:
    """The command, held to the core that the workers use."""
    return ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0))), *map(str, command)]


def output(*command: object) -> str:
    """What a program prints."""
    done = subprocess.run(on_one_core(*command), capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command[0]} failed: {done.stderr[-1000:]}")
    return done.stdout


def require_llama() -> None:
    """Exits unless llama.cpp's programs are there."""
    if not (shutil.which("llama-bench") and shutil.which("llama-simple")):
        sys.exit("this section needs llama-bench and llama-simple on the PATH, built for this processor")


def write_gguf(weights: Path, stored: str, file: Path) -> Path:
    """A GPT-2 folder in llama.cpp's format, with its matrices as `stored` and its head tied."""
    config, writer = json.loads((weights / "config.json").read_text()), gguf.GGUFWriter(file, "gpt2")
    writer.add_block_count(config["n_layer"])
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    vocabulary = json.loads((weights / "vocab.json").read_text())
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_merges((weights / "merges.txt").read_text().splitlines()[1:])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    for name, array in load_file(weights / "model.safetensors").items():
        layer, _, part = name.removeprefix("transformer.").rpartition(".")
        block = ""
        if layer.startswith("h."):
            _, number, layer = layer.split(".", 2)
            block = f"blk.{number}."
        if layer in NAMES:
            # llama.cpp adds the positions as they are, so they stay in f32, as in its own converter.
            kind = gguf.GGMLQuantizationType[stored.upper() if array.ndim == 2 and layer != "wpe" else "F32"]
            values = gguf.quantize(np.ascontiguousarray(array.T if block else array), kind)
            writer.add_tensor(f"{block}{NAMES[layer]}.{part}", values, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file


@dataclass
class Example:
    """Our `gpt2` example, timed from its first token to its last."""

    program: str
    weights: Path
    stored: str
    environment: dict[str, str]

    def command(self, *flags: object) -> list[object]:
        """The command line."""
        return [self.program, "--weights", self.weights, "--frozen", self.stored, *flags]

    def text(self, prompt: str, tokens: int) -> str:
        """The prompt and its greedy continuation."""
        return output(*self.command("--prompt", prompt, "--tokens", tokens)).strip()

    def run(self, steps: int) -> tuple[float, float]:
        """The seconds of `steps` tokens, at the mean rate of one text."""
        command = on_one_core(*self.command("--token-ids", 464, "--tokens", TOKENS + 1))
        environment = self.environment | {"NDSPACE_THREADS": "1"}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
            assert process.stdout
            ids, begun = process.stdout.read(1), time.perf_counter()
            ids += process.stdout.readline()
            seconds = time.perf_counter() - begun
        if process.returncode or ids.count(b",") != TOKENS:
            sys.exit(f"`{' '.join(command)}` did not give {TOKENS + 1} tokens")
        return steps * seconds / TOKENS, 0


@dataclass
class Llama:
    """llama.cpp, timed by its own `llama-bench`, which leaves out loading and the choice of a token."""

    file: Path
    flash_attention: bool = False
    commit: str = ""

    def text(self, prompt: str, tokens: int) -> str:
        """The prompt and its greedy continuation."""
        return output("llama-simple", "-m", self.file, "-ngl", 0, "-n", tokens, prompt).strip()

    def run(self, steps: int) -> tuple[float, float]:
        """The seconds of `steps` tokens, at the mean rate of one text."""
        flags = f"-p 0 -n {TOKENS} -t 1 -r 1 -ngl 0 -fa {self.flash_attention:d} -o json".split()
        [result] = json.loads(output("llama-bench", "-m", self.file, *flags))
        self.commit = result["build_commit"]
        return steps / result["avg_ts"], 0
