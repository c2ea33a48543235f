"""Small kernels for large tensors. Each is compiled once for all sizes and layers, and cut into tasks for threads.

A module has two halves. A public function chooses the tasks and adds a launch to a plan. The private ones below it
write the LLVM code of one task, and get that launch's arguments as values.
"""
