"""Products of tensors, and `torch.linalg`, on numpy's BLAS and LAPACK alone."""
