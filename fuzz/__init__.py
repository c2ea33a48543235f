"""Targets for atheris, a fuzzer that is guided by coverage. `python -m fuzz` says how to run them."""
