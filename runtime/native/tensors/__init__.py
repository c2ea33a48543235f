"""Tensors of known rank and dtype in machine code, and the rules for their operators."""
