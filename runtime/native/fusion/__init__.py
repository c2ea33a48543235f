"""Straight runs of operators on large tensors, as plans that launch fused kernels.

`runs` finds them in `mir`. `planner` goes through one with the arguments of a real call, and `rules` turn its operators
into a `graph`. `scheduling` cuts that into fusion groups and chooses layouts, and `program` writes the plan, a Python
function that checks its guards, hands tables of launches to the kernels' driver, and calls what has no kernel.
"""
