"""The latest figures of every section, from which the pages are written."""

import json
from typing import TypedDict

from .libraries import PEERS

FILE = PEERS / "results.json"

# Seconds a step, or bytes, by work and then by side.
Figures = dict[str, dict[str, float]]


class Section(TypedDict):
    """One run of one section."""

    machine: str
    instructions: str
    versions: list[str]
    figures: Figures


Run = dict[str, Section]


def load() -> dict[str, Run]:
    """The sections as run natively, and as held to AVX2."""
    return json.loads(FILE.read_text()) if FILE.exists() else {"native": {}, "avx2": {}}


def save(results: dict[str, Run]) -> None:
    """Replaces the file."""
    FILE.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n")
