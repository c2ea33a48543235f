"""Holding a call to its limits on time, steps and memory. A unit without limits has none of this in its code.

Two passes put the checks in. `steps` marks the checked IR, before anything is optimised, so that the count cannot
depend on what was inlined. `checks` runs last, and ties those marks, and every operator that is slow or allocates, to
the `Meter` of the running call.
"""
