"""From typed IR to Python's `ast`, and on to bytecode.

Only nodes are made, never text, and every name in them is ours, so nothing that a script says can become code.
"""
