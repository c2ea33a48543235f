"""Reading and writing the files of `torch.jit.save`.

    container (the zip) → unpickler → objects (checked against their classes) → modules (what the host sees)
    writer (TorchScript from IR), pickler → saving

Nothing here imports or calls what a file names: a file can ask only for what the tables in `unpickler` list.
"""
