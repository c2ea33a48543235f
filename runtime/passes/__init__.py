"""The optimiser: passes over the typed IR, for functions that have proved worth the time.

No pass changes an answer, to the last bit, nor which error is raised and where. `pipeline` gives their order.
"""
