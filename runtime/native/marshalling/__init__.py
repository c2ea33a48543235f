"""Crossing between Python and machine code: looking at arguments, copying values each way, and calling back."""
