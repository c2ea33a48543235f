"""Operators that work on each element alone, and the activations."""
