"""torchvision's compiled operators, `torch.ops.torchvision.*`. A host's own of the same name comes first."""
