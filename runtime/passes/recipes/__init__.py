"""How an operator is done in numpy's own terms, once the ranks and dtypes of its arguments are known.

A recipe makes the very numpy calls that the kernel would make, without the tests that chose them, so its result has
the same bits and the same layout. It may raise anything where the call is wrong: the general call is then made.
"""
