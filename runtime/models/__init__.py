"""Models from source: the tensors of the evaluator, and the objects that the host gets."""
