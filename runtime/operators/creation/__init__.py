"""Making tensors: factories, ranges, filling, and conversion from numbers and from other dtypes."""
