"""What a host adds: its own operators and classes, and calls of operators by definition on a workspace.

An added operator is an `Operator` like any other, so the checker, the shape pass and the dispatcher treat both alike.
The difference is trust: a built-in kernel is held to its schema by tests, and a host's kernel on every call.
"""
