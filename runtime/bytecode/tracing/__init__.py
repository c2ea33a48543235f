"""Kernels without their Python: on small tensors, choosing what to do costs a kernel more than doing it.

A place in optimised code that calls an operator often (`sites`) runs the kernel once on stand-ins for its arguments
(`standins`). The numpy calls that the kernel makes are written down (`tape`), and so is each test by which it chose
them. Later calls run just that, and go to the kernel wherever a test comes out otherwise. Since these are the kernel's
own calls, the result is the same to the last bit.

Several statements in a row can share a tape (`stretches`). A tape is then fitted to the shapes that it meets
(`planning`), which keeps its temporaries in a `workspace`. No text of a script is ever in a tape.
"""
