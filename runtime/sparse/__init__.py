"""Computing on sparse tensors.

A rule works out indices in numpy, and values with the usual operators on `Term`s. So the values get torch's dtypes,
count towards limits and pass gradients, with no more said.
"""

from ndscript.runtime.sparse import arithmetic, forms, products
from ndscript.runtime.sparse.rules import applied

__all__ = ["applied", "arithmetic", "forms", "products"]
