"""Where things are. A kit keeps the repository's paths, and adds `bin/` and `build.json`."""

from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BIN = ROOT / "bin"


class Mode(NamedTuple):
    """What a stage is told of the run."""

    tiny: bool
    simulated: bool
