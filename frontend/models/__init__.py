"""Checking the source of `nn.Module`s, for the objects that their constructors build.

The evaluator runs a constructor. Each object that it gives gets a class of its own (`concrete`), shared by all that
have the same attributes, and a method is checked for that class when it is first called (`session`). So a submodule,
a `ModuleList` and a function in an attribute are all known before the run (`statics`).
"""
