"""Reading the programs of `torch.export.save`, by writing each as the code of an archive.

    package (records, version) → tensors, modules (the weights under their dotted names)
                               → forward: layouts (nested values), ranges and guards (checks), graphs (the calls)

The checker then takes that code as it takes any archive's. Whatever of the file goes into it passes through `text`,
and comes out as a number, a quoted string or a name of our choosing.
"""
