"""The stages that measure, with the workers and the method of `peers/compare.py`."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import records
import workloads
from harness import machine
from harness.libraries import TUNED_MALLOC, Libraries
from harness.timing import Sides, check, take_turns
from harness.workers import Worker
from layout import BIN, HERE, Mode
from workloads import Work

CORES = len(os.sched_getaffinity(0))
# Enough for a thread that launches, a loader's workers and the driver.
CORES_BESIDE_GPU = min(CORES, 8)
TOLERANCES = {"f32": 1e-3, "tf32": 1e-2}
LOSSES_CHECKED = 3


class Setting(NamedTuple):
    """How one side runs."""

    device: str
    threads: int
    avx2: bool = False
    workspace: str = "planned"

    def environment(self) -> dict[str, str]:
        """Without the shell's settings, apart from its choice of cuBLAS."""
        cublas = {name: value for name, value in os.environ.items() if name == "NDSPACE_CUBLAS"}
        return Libraries(self.avx2).environment | cublas

    def ours(self) -> Worker:
        """A new process of ndspace's worker."""
        return Worker([str(BIN / "worker"), "serve", self.workspace, self.device], self.environment(), self.threads)

    def torch(self) -> Worker:
        """A new process of PyTorch's."""
        on_cpu = TUNED_MALLOC | {"CUDA_VISIBLE_DEVICES": ""} if self.device == "cpu" else {}
        command = [sys.executable, str(HERE / "torch_device_worker.py"), self.device]
        return Worker(command, self.environment() | on_cpu, self.threads)


def timed(sides: Sides, mode: Mode) -> dict[str, float]:
    """The seconds of a step on each side. The pause lets the last side's threads stop spinning."""
    return take_turns(sides, 1, fixed_steps=1) if mode.tiny else take_turns(sides, 7, 0.04, pause=0.015)


def measure(work: Work, ours: dict[str, Setting], peers: dict[str, Worker], mode: Mode) -> dict[str, float]:
    """The times of all sides, which must agree, and the bytes of the first of each library."""
    with ExitStack() as stack:
        # A process for each work frees its memory, and confines a fault on the GPU to it.
        workers = {name: stack.enter_context(closing(setting.ours())) for name, setting in ours.items()}
        file = Path(stack.enter_context(tempfile.TemporaryDirectory()), "work.safetensors")
        words = work.kind, work.precision, *work.arguments, file
        theirs = {name: worker.new(*words) for name, worker in peers.items()}
        sides = {name: worker.new(*words) for name, worker in workers.items()} | theirs
        check("the results differ", sides, LOSSES_CHECKED * (work.kind == "train"), TOLERANCES[work.precision])
        figures = timed(sides, mode)
        # A step's counts end with its gradients, which PyTorch makes anew each time.
        capacity, *others = sides[next(iter(ours))].memory()
        figures["ndspace bytes"] = capacity + sum(others[-1:])
        for count in sides[next(iter(peers))].memory():
            figures["PyTorch bytes"] = count
        return figures


def compare(works: Sequence[Work], ours: dict[str, Setting], theirs: dict[str, Setting], mode: Mode) -> None:
    """Records each work's figures, and goes on after one that fails."""
    peers: dict[str, Worker] = {}
    ratios = []
    for work in works:
        # PyTorch is slow to start, so a process serves until an error ends it.
        if absent := [name for name in theirs if name not in peers or peers[name].process.poll() is not None]:
            peers |= {name: theirs[name].torch() for name in absent}
            records.fact("peer", peers[absent[0]].ask("version"))
        try:
            figures = measure(work, ours, peers, mode)
        except (SystemExit, OSError, ValueError) as error:
            records.failure(f"{work.name}: {error}")
            continue
        records.figures(work.name, figures)
        side, peer = next(iter(ours)), next(iter(theirs))
        ratios.append(figures[peer] / figures[side])
        speed = f"; {peer} takes {geometric_mean(ratios):.2f}× our time, at worst {min(ratios):.2f}×"
        records.progress(f"{len(ratios)} of {len(works)} agree{'' if mode.tiny else speed}")
    for worker in peers.values():
        worker.close()


def on_gpu(works: Sequence[Work], bypass: bool, mode: Mode) -> None:
    """Beside the simulated driver, PyTorch stays on the CPU."""
    gpu = Setting("cuda", CORES_BESIDE_GPU)
    ours = {"ndspace": gpu} | ({"no workspace": gpu._replace(workspace="bypass")} if bypass else {})
    compare(works, ours, {"PyTorch": Setting("cpu", 1) if mode.simulated else gpu}, mode)


def ops(mode: Mode) -> None:
    """Single ops."""
    on_gpu(workloads.ops(mode.tiny), False, mode)


def steps(mode: Mode) -> None:
    """Whole training steps, also without a workspace."""
    on_gpu(workloads.steps(mode.tiny), True, mode)


def loader(mode: Mode) -> None:
    """A step with its data on the card, and with 0 to 2 workers that bring it from the host."""
    shape = workloads.loader_shape(mode.tiny)
    with closing(Setting("cuda", CORES_BESIDE_GPU).ours()) as worker:
        sides = {way: worker.new("loader", "f32", workloads.listed(shape), way) for way in ["resident", "0", "1", "2"]}
        check("loader", sides, 2)
        times = take_turns(sides, 1 if mode.tiny else 5, fixed_steps=1)
    records.figures(f"{shape[1]} rows of {shape[2]}", {way: epoch / shape[0] for way, epoch in times.items()})
    speed = f"; with a worker a step takes {times['1'] / times['resident']:.2f}× that on resident data"
    records.progress(f"{len(sides)} ways agree{'' if mode.tiny else speed}")


def core_counts(mode: Mode) -> list[int]:
    """All the cores, and a half, a quarter and an eighth of them, as far as those are several."""
    most = min(CORES, 2 if mode.tiny else 64)
    return [most >> halvings for halvings in range(4) if most >> halvings > 1]


def on_cpu(settings: dict[str, Setting], mode: Mode) -> None:
    """Both libraries in each setting."""
    ours, theirs = ({f"{library} {name}": s for name, s in settings.items()} for library in ["ndspace", "PyTorch"])
    compare(workloads.host(mode.tiny), ours, theirs, mode)


def threads(mode: Mode) -> None:
    """What the pool gains."""
    if CORES == 1:
        return records.not_run("there is one core")
    return on_cpu({str(count): Setting("cpu", count) for count in [*core_counts(mode), 1]}, mode)


def avx512(mode: Mode) -> None:
    """One thread, natively and held to AVX2."""
    if machine.instructions() != "AVX-512":
        return records.not_run("the CPU has no AVX-512")
    return on_cpu({"AVX-512": Setting("cpu", 1), "AVX2": Setting("cpu", 1, avx2=True)}, mode)


def replicas(mode: Mode) -> None:
    """`benches/scaling.rs`, with a core for each replica."""
    if CORES == 1:
        records.not_run("there is one core")
    for count in reversed(core_counts(mode)):
        command = [str(BIN / "scaling"), str(count), "--json", "--tiny" if mode.tiny else "--brief"]
        environment = Setting("cpu", count).environment()
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=environment).stdout
        for name, gains in map(json.loads, output.splitlines()):
            records.figures(f"{name}, {count} replicas", gains)
            speed = f": the {name} gains {gains['with a batch each']:.2f}× with a batch each"
            records.progress(f"up to {count} replicas{'' if mode.tiny else speed}")
