"""The derivatives and decompositions that are too long for a declaration, which names them as `family.function`.

Their tensors are `Term`s, so all that they do is recorded in its turn, and can be differentiated again.
"""
