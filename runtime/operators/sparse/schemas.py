"""The operators that make or need a sparse tensor. These kernels run only on dense ones, or outside a script."""

from typing import Any, NoReturn

from ndscript.runtime.dispatch.declaration import Operator, declare
from ndscript.runtime.dispatch.dispatcher import Kernel
from ndscript.runtime.dispatch.table import torch_schemas_of
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.runtime.shape_rules import products as product_rules

_MAKERS = "sparse_coo_tensor _sparse_coo_tensor_unsafe sparse_csr_tensor _sparse_csr_tensor_unsafe sparse_csc_tensor"
_ACCESSORS = "indices values _indices _values crow_indices col_indices ccol_indices row_indices _nnz is_coalesced"


def _refusing(name: str, complaint: str, error: type[Exception]) -> Kernel:
    def refuse(*arguments: Any) -> NoReturn:
        raise error(f"{name} {complaint}")

    return refuse


def _declare(names: str, complaint: str, error: type[Exception] = RuntimeError, **traits: Any) -> None:
    """Each of torch's overloads on tensors. One with `out=` gets no kernel, so that none is derived."""
    for key in names.split():
        name = key.partition(".")[0]
        for text in torch_schemas_of(f"aten::{name}"):
            if text.startswith(f"aten::{key}") and "Dict(" not in text:
                declare(Operator(text, None if "!" in text else _refusing(name, complaint, error), **traits))


_IN_SCRIPTS, _NEEDS_SPARSE = (
    "makes a sparse tensor, which ndscript does only in a compiled function or method",
    "needs a sparse tensor, not a dense one",
)
_GIVES_SPARSE: dict[str, Any] = {"error": NotImplementedError, "gives_sealed": True, "gives_sparse": True}
_declare(_MAKERS, _IN_SCRIPTS, **_GIVES_SPARSE)
_declare("to_sparse to_sparse_csr to_sparse_csc", _IN_SCRIPTS, shape=elementwise_rules.unchanged, **_GIVES_SPARSE)
_declare("coalesce sparse_mask _sparse_softmax", _NEEDS_SPARSE, shape=elementwise_rules.unchanged)
_declare(f"{_ACCESSORS} _sparse_sum", _NEEDS_SPARSE)
declare(
    Operator(
        "_coalesced_(Tensor(a!) self, bool coalesced) -> Tensor(a!)",
        _refusing("_coalesced_", _NEEDS_SPARSE, RuntimeError),
    )
)
_declare("_sparse_sparse_matmul _sparse_mm.reduce", _NEEDS_SPARSE, shape=product_rules.mm)
