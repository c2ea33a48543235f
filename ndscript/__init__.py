"""TorchScript without PyTorch: check scripts, and run them on numpy."""
