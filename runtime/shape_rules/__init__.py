"""The shape rules that operators name in their declarations, as `shape=`.

A rule is a pure function that sees no data. Its positional-only parameters take the operator's first arguments, and
each other one takes the argument of the same name, or its default where the overload has none. The annotation of a
parameter says in what form:

    Shape        the shape of a tensor (`()` for a number), or a list of ints that may be symbolic
    TensorFact   a tensor, or the tensor that a number or a list of numbers would make, with its dtype
    Size         an int that may be symbolic or unknown
    NumberFact   any number, with the dtype that it stands for
    others       a constant: unless it is known, the rule is not called

The first two may stand in `list[...]`, and any may be `| None`. A rule returns a shape, which serves for every result;
a list, with an entry for each result or for each tensor of a list; or, for an operator that returns no tensor, the
result itself. A `TensorFact` in place of a shape overrides the declared rule for dtypes. `ShapeError` says that the
kernel is certain to fail, and `Unknowable` that there is no answer.
"""
