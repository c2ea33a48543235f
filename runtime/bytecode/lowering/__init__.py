"""Lowering: putting numpy's own calls in place of operators, where the facts of the operands allow it.

A lowered call does what the kernel would, to the last bit. Where it raises, the general call is made for its error.
"""
