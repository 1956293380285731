"""Writes the fixtures of the `reference` test from PyTorch's results."""
