"""Numbers, lists, strings, dicts and objects in machine code, and the rules for their operators."""
