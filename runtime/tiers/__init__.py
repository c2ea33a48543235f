"""When a function is compiled, by which back end, and which version of it a call gets."""
