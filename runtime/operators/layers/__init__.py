"""The layers of neural networks: what `torch.nn.functional` calls, apart from activations."""
