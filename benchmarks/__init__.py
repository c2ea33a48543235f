"""ndscript beside torch.jit, on the same inputs in one run. docs/performance.md has the figures and the method."""
