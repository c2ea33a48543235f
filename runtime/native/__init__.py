"""The second back end: hot functions and loops as machine code, by way of LLVM.

Machine code is a transaction. It works on its own copies of the host's lists and objects, and writes them back when it
succeeds. Where anything would fail, or would need a case that it has no exact code for, it *gives up*: its writes to
tensors are undone and the bytecode runs instead. So no error is ever worded here, and none can differ.

Nothing here is imported before something is hot, and only `machine.loading` imports llvmlite.
"""
