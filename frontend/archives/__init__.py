"""The dialect of TorchScript that `torch.jit.save` prints, as the checker reads it.

It goes through the same parser and the same rules as any script. `catalogue` finds a definition without parsing its
neighbours, `dialect` rewrites its syntax tree into nodes that `forms` and `operators` check, `declarations` reads the
bodies of classes, and `session` checks each method when it is first asked for.
"""
