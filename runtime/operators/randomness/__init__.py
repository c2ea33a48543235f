"""Random tensors. They have torch's distributions, but not its sequence of numbers."""
