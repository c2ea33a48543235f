"""Files of weights without code: what `torch.save` writes, and safetensors.

The content tells the kind. Each storage is read once, into the array that is returned. No file is mapped: writing a
checkpoint over it, as training does, would then end the process at its next look at a weight.
"""
