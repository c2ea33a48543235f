"""From typed IR back to the text of an archive, for saving a compiled function or a built model.

The text leaves torch's compiler nothing to decide. Every operand is a variable or a literal, every test is a variable
(so that nothing is refined), and a variable has one type throughout, with casts where the IR's type is narrower. What
torch has no operator for is spelled out with those that it has, or is refused by name. A tuple whose
length is not known is a list, wherever the host cannot tell.
"""
