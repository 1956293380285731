"""JAX's side: a whole step is one jitted call, whose state is donated."""

from collections.abc import Callable
from itertools import cycle

import jax
import numpy as np
from jax import Array, lax, nn
from jax import numpy as jnp
from protocol import HEADS, LEARNING_RATE, Job, serve
from safetensors.numpy import load_file

Weights = dict[str, Array]
# What a model carries from one step to the next.
Carry = tuple[Array, ...]


def linear(w: Weights, pattern: str, x: Array) -> Array:
    """The layer whose names are `pattern` with `*` replaced by `weight` and `bias`."""
    return x @ w[pattern.replace("*", "weight")] + w[pattern.replace("*", "bias")]


def norm(w: Weights, name: str, x: Array) -> Array:
    """Layer normalisation."""
    return nn.standardize(x, epsilon=1e-5) * w[f"{name}.weight"] + w[f"{name}.bias"]


def cross_entropy(logits: Array, labels: Array) -> Array:
    """The mean over rows."""
    return -jnp.take_along_axis(nn.log_softmax(logits), labels.reshape(*logits.shape[:-1], 1), -1).mean()


def regression(w: Weights, carry: Carry, x: Array, targets: Array) -> tuple[Array, Carry]:
    """The loss of one batch, as in each model below."""
    return jnp.square(linear(w, "0.*", x) - targets).mean(), carry


def mlp(w: Weights, carry: Carry, x: Array, labels: Array) -> tuple[Array, Carry]:
    """Three layers."""
    return cross_entropy(linear(w, "4.*", nn.relu(linear(w, "2.*", nn.relu(linear(w, "0.*", x))))), labels), carry


def cnn(w: Weights, carry: Carry, x: Array, labels: Array) -> tuple[Array, Carry]:
    """Channels last, and pooling by a reshape, whose gradient is far cheaper than `reduce_window`'s."""
    x = x.transpose(0, 2, 3, 1)
    for n in [0, 3]:
        x = lax.conv_general_dilated(x, w[f"{n}.weight"], (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        images, side, _, channels = x.shape
        x = nn.relu(x.reshape(images, side // 2, 2, side // 2, 2, channels).max((2, 4)) + w[f"{n}.bias"])
    x = x.transpose(0, 3, 1, 2).reshape(len(x), -1)
    return cross_entropy(linear(w, "9.*", nn.relu(linear(w, "7.*", x))), labels), carry


def lstm(w: Weights, carry: Carry, window: Array) -> tuple[Array, Carry]:
    """Only the recurrent product is in the scan."""

    def cell(state: Carry, from_input: Array) -> tuple[Carry, Array]:
        i, f, g, o = jnp.split(from_input + linear(w, "cell.*_hh", state[0]), 4, -1)
        c = nn.sigmoid(f) * state[1] + nn.sigmoid(i) * jnp.tanh(g)
        h = nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    carry, outputs = lax.scan(cell, carry, linear(w, "cell.*_ih", w["embedding.weight"][window.T[:-1]]))
    return cross_entropy(linear(w, "head.*", outputs), window.T[1:]), carry


def transformer(w: Weights, carry: Carry, window: Array) -> tuple[Array, Carry]:
    """The stream is kept as one matrix, so that each layer is one plain product."""
    x = w["tokens.weight"][window[:, :-1]] + w["positions.weight"]
    rows, positions, width = x.shape
    x = x.reshape(-1, width)
    for block in (f"blocks.{n}" for n in range(sum(name.endswith("in_proj_bias") for name in w))):
        stacked = linear(w, f"{block}.attend.1.in_proj_*", norm(w, f"{block}.attend.0", x))
        q, k, v = (part.reshape(rows, positions, HEADS, -1) for part in jnp.split(stacked, 3, -1))
        x += linear(
            w, f"{block}.attend.1.out_proj.*", nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)
        )
        hidden = linear(w, f"{block}.digest.1.*", norm(w, f"{block}.digest.0", x))
        x += linear(w, f"{block}.digest.3.*", nn.gelu(hidden, approximate=False))
    return cross_entropy(linear(w, "head.*", norm(w, "norm", x)), window[:, 1:]), carry


MODELS: dict[str, Callable[..., tuple[Array, Carry]]] = {
    "regression": regression,
    "mlp": mlp,
    "cnn": cnn,
    "lstm": lstm,
    "transformer": transformer,
}
TABLES = ["embedding.weight", "tokens.weight", "positions.weight"]


def inputs_first(name: str, weight: np.ndarray) -> Array:
    """One of PyTorch's weights in the layout that is usual in JAX."""
    return jnp.array(weight if name in TABLES else weight.transpose(2, 3, 1, 0) if weight.ndim == 4 else weight.T)


def train(name: str, file: str) -> Job:
    """Adam steps on the file's batches in turn."""
    tensors = load_file(file)
    columns = [tensors.pop(key) for key in ["inputs", "targets", "windows"] if key in tensors]
    turns = cycle([tuple(map(jnp.array, batch)) for batch in zip(*columns, strict=True)])
    weights = {key: inputs_first(key, weight) for key, weight in tensors.items()}
    rows = columns[0].shape[1]
    carry = tuple(jnp.zeros((rows, len(weights["head.weight"]))) for _ in "hc") if name == "lstm" else ()
    means, squares = (jax.tree.map(jnp.zeros_like, weights) for _ in range(2))
    state, loss = (weights, means, squares, jnp.zeros(()), carry), jnp.zeros(())

    def update(state: tuple, *batch: Array) -> tuple[tuple, Array]:
        weights, means, squares, count, carry = state
        (loss, carry), grads = jax.value_and_grad(MODELS[name], has_aux=True)(weights, carry, *batch)
        count += 1
        rate, scale = LEARNING_RATE / (1 - 0.9**count), lax.rsqrt(1 - 0.999**count)
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, grads)
        squares = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, squares, grads)
        weights = jax.tree.map(lambda w, m, s: w - rate * m / (jnp.sqrt(s) * scale + 1e-8), weights, means, squares)
        return (weights, means, squares, count, carry), loss

    jitted = jax.jit(update, donate_argnums=0)

    def step() -> None:
        nonlocal state, loss
        state, loss = jitted(state, *next(turns))

    return Job(step, lambda: float(loss), wait=lambda: jax.block_until_ready(state))


if __name__ == "__main__":
    # On one core, handing each call to another thread only costs time.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    serve(f"JAX {jax.__version__}", train)
