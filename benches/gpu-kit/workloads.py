"""What is timed, as the words of a job for both workers. Each has its real size and a tiny one."""

from typing import NamedTuple


class Work(NamedTuple):
    """One row of a table."""

    name: str
    kind: str
    arguments: tuple[str, ...]
    precision: str = "f32"


def listed(numbers: list[int]) -> str:
    """As the workers read a list."""
    return ",".join(map(str, numbers))


def with_tf32(works: list[Work]) -> list[Work]:
    """Each as it is, and with TF32 on both sides."""
    return [each for work in works for each in (work, work._replace(name=f"{work.name}, TF32", precision="tf32"))]


def swept(op: str, shape: list[int], axis: int | None = None, b: list[int] | None = None, flip: bool = False) -> Work:
    """An op of the sweep on dense operands, the first of them transposed if `flip`."""

    def view(stored: list[int], step: int) -> str:
        return f"{listed(stored[::step])};{listed(list(range(len(stored)))[::step])};0,0,1"

    name = (
        f"`{op}`{'' if axis is None else f' along {axis}'} of {'transposed ' * flip}{shape}{f' and {b}' if b else ''}"
    )
    return Work(name, "sweep", (op, str(axis or 0), view(shape, -1 if flip else 1), view(b or [1], 1)))


def layer(op: str, shapes: list[list[int]], direction: str = "forward") -> Work:
    """An op that has a gradient."""
    name = f"`{op}` of {' and '.join(map(str, shapes[: 2 if op in ('matmul', 'conv2d') else 1]))}"
    words = op, direction, ";".join(map(listed, shapes))
    return Work(name + " with gradients" * (direction == "backward"), "layer", words)


def ops(tiny: bool) -> list[Work]:
    """Products first, since they decide a step's time. The others take 16 M elements."""
    n, heads = (16, [1, 2, 8, 8]) if tiny else (4096, [8, 12, 1024, 64])
    square, line = [n, n], [n * n]
    images = [[2, 2, 6, 6], [4, 2, 3, 3]] if tiny else [[64, 64, 56, 56], [64, 64, 3, 3]]
    return [
        *with_tf32([layer("matmul", [square, square]), layer("conv2d", images), layer("conv2d", images, "backward")]),
        layer("attention", [heads] * 3),
        layer("attention", [heads] * 3, "backward"),
        layer("attention", [[*heads[:3], 2 * heads[3]]] * 3, "backward"),
        layer("layer_norm", [square, [n], [n]], "backward"),
        swept("add", square, b=square),
        swept("add", square, b=[n]),
        swept("exp", line),
        swept("to_bf16", line),
        swept("copy", square, flip=True),
        swept("sum", line),
        *(swept("sum_axis", square, axis) for axis in [0, 1]),
        swept("argmax", line, 0),
        swept("softmax", square, 1),
        swept("softmax", line, 0),
        swept("take", square, 0),
        swept("scatter_add", square, 0, square),
        swept("cumsum", square, 1),
        swept("sort", square, 1),
    ]


def model(name: str, kind: str, sizes: list[int], batch: list[int]) -> Work:
    """The sizes are an MLP's widths, a CNN's channels, or a transformer's alphabet, width, heads and blocks."""
    return Work(name, "train", (kind, listed(sizes), listed(batch)))


def small_models(tiny: bool) -> list[Work]:
    """The models of docs/performance.md."""
    return [
        model("MLP", "mlp", *(([12, 8, 10], [4, 12]) if tiny else ([784, 256, 128, 10], [64, 784]))),
        model("CNN", "cnn", *(([1, 2, 2], [2, 1, 8, 8]) if tiny else ([1, 16, 32], [64, 1, 28, 28]))),
        model("Transformer", "transformer", *(([10, 8, 2, 1], [2, 5]) if tiny else ([96, 128, 4, 2], [16, 65]))),
    ]


def steps(tiny: bool) -> list[Work]:
    """The small models wait for launches, and the large ones for kernels."""
    large = [
        model("Large MLP", "mlp", [1024, 4096, 4096, 10], [1024, 1024]),
        model("Large CNN", "cnn", [3, 64, 128, 256], [128, 3, 64, 64]),
        model("Large transformer", "transformer", [8192, 768, 12, 4], [8, 1025]),
    ]
    return small_models(tiny) + ([] if tiny else with_tf32(large))


def host(tiny: bool) -> list[Work]:
    """What the CPU runs. A tiny run leaves out the models, since each PyTorch takes seconds to load its Adam."""
    return [layer("matmul", [[16, 16]] * 2)] if tiny else [layer("matmul", [[1024, 1024]] * 2), *small_models(tiny)]


def loader_shape(tiny: bool) -> list[int]:
    """Batches, rows and width, at which a fast card takes about as long to compute as the host to load."""
    return [3, 4, 8] if tiny else [12, 2048, 4096]
