"""Rewrites the fixtures. Needs torch, safetensors and transformers.

cd tests/reference && python -m generate [MODULE ...]
"""

import importlib
import sys

from .fixture import Fixture

MODULES = ["ops", "losses", "attention", "sequences", "images", "gpt2"]

for name in sys.argv[1:] or MODULES:
    fixture = Fixture(name)
    importlib.import_module(f".{name}", __package__).generate(fixture)
    fixture.save()
