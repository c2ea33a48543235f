"""Models from source: the tensors of the evaluator, and what the host gets of the objects that it builds."""
