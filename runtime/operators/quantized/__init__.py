"""Quantised tensors, and the layers whose weights are packed as 8-bit integers."""
