"""Sparse tensors, and the operators that only they have. `runtime/sparse` computes on them."""
