"""Kernels without their Python: on small tensors, choosing what to do costs a kernel more than doing it.

A place in optimised code that calls an operator often (`sites`) runs the kernel once on `proxies` for its arguments.
The numpy calls that the kernel makes are written down (`tape`), and so is each test by which it chose them: a guard.
Later calls run just that, and go to the kernel wherever a guard fails. Since these are the kernel's own calls, the
result is the same to the last bit. No text of a script is ever in a tape.

Tracing happens inside the calls, so it takes short `turns`.
"""
