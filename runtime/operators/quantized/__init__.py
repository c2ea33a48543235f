"""Dynamic quantisation: weights are kept as 8-bit integers, and everything between the layers is floating."""
