"""The operators on Python's own values: numbers, strings, containers, and the built-in functions over them.

Archives call these by torch's names. What torch has no name for is in the namespace `ndscript`.
"""
