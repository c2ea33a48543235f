"""Gradients, by a tape that the recording form of a function writes as it runs. Other programs never import this."""
