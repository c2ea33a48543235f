"""Everything that a script can reach in `torch` and the standard library. What is not listed does not exist."""

import math
import re
import string
import sys
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from ndscript.frontend.constants import NamedDtype
from ndscript.typesys import types
from ndscript.typesys.dtypes import ATEN_NAMES, CODES
from ndscript.typesys.types import ClassType, Type


def _within(namespace: str, names: str) -> list[str]:
    return [f"{namespace}.{name}" for name in names.split()]


# Names that need no import.
IMPLICIT = {
    "torch": "torch",
    "math": "math",
    "Tensor": "torch.Tensor",
    **{name: f"typing.{name}" for name in ("Any", "Dict", "List", "NamedTuple", "Optional", "Tuple", "Union")},
    **{f"BroadcastingList{length}": f"torch.jit.BroadcastingList{length}" for length in (1, 2, 3)},
}
# Never looked for on disk, so that a result does not depend on what is installed.
OWN_MODULES = {"torch", "ndscript", "jaxtyping", "typing_extensions", "numpy", "math", "typing", "enum", "warnings"}

# Those whose functions may be scripts, in the folder of that name in the prelude.
PRELUDE_MODULES = ("torch", "torch.nn.functional", "torch.nn.init", "torch.nn.utils.rnn")

# Those that a script reaches although they are private or in a class, each with its folder in the prelude.
_ATTENTION = "_canonical_mask _none_or_dtype _mha_shape_check _in_projection _in_projection_packed"
HELPERS = {
    **dict.fromkeys(_within("torch.nn.functional", _ATTENTION), "torch.nn.functional"),
    **dict.fromkeys(_within("torch.nn.init", "_calculate_fan_in_and_fan_out _calculate_correct_fan"), "torch.nn.init"),
    "torch.nn.Transformer.generate_square_subsequent_mask": "torch.nn",
}

# The helpers of torch's that torch.jit replaces, each with its module.
REPLACED = {
    **dict.fromkeys(["_single", "_pair", "_triple", "_quadruple", "_list_with_default"], "torch.nn.modules.utils"),
    **dict.fromkeys(["_no_grad_fill_", "_no_grad_normal_", "_no_grad_uniform_", "_no_grad_zero_"], "torch.nn.init"),
    "_no_grad_embedding_renorm_": "torch.nn.functional",
}

_TYPING = "Any|Callable|Dict|Final|List|NamedTuple|Optional|Tuple|Union|Sequence|Set|Iterable|Iterator"
_JIT = r"BroadcastingList\d|Future|_overload|boolean_dispatch|export|ignore|is_scripting|unused|_drop"
_SPELLINGS = [
    (r"typing_extensions|collections\.abc", "typing"),
    (rf"torch\.(?:_jit_internal|jit\.annotations|jit)\.({_TYPING})", r"typing.\1"),
    (rf"torch\.(?:_jit_internal|jit\.annotations)\.({_JIT})", r"torch.jit.\1"),
    (r"torch\.(?:_VF|_C\._(?:nn|fft|linalg|special|VariableFunctions))", "torch.ops.aten"),
    (r"torch\.(?:overrides|_C)\._?has_torch_function(?:_unary|_variadic)?", "torch.overrides.has_torch_function"),
    (r"torch\.jit\._(fork|wait)|torch\.jit\._async\.(fork|wait)", r"torch.jit.\1\2"),
    (r"torch\.jit\._(script_if_tracing)|torch\.jit\._trace\.(is_tracing)", r"torch.jit.\1\2"),
    (r"torch\.futures\.Future", "torch.jit.Future"),
    (r"torch\.autograd\.(?:grad_mode\.)?(no_grad|enable_grad|inference_mode|set_grad_enabled)", r"torch.\1"),
    (r"ndscript\.Tensor|torch\._tensor\.Tensor", "torch.Tensor"),
    (r"torch\.torch", "torch"),
    (r"torch\.autograd\.function\.Function", "torch.autograd.Function"),
    (r"torch\._ops\.ops", "torch.ops"),
    (r"torch\._C\.(Generator|device|dtype)", r"torch.\1"),
    (r"ndscript\.script", "torch.jit.script"),
    (r"torch\.nn\.modules\.module\.Module|torch\.nn\.modules\.Module|torch\.jit\.ScriptModule", "torch.nn.Module"),
    (r"(?:collections|typing)\.OrderedDict", "builtins.dict"),
    (r"typing\.reveal_type", "builtins.reveal_type"),
    (r"torch\.types\._(int|float|bool)", r"builtins.\1"),
    (r"torch\.types\._(dtype|device|layout)", r"torch.\1"),
]


@lru_cache(maxsize=1024)
def _spellings_with(*words: str) -> list[tuple[str, str]]:
    """Each pattern spells out the first two words of its paths. Compiling them all would slow every start."""
    return [pair for pair in _SPELLINGS if all(word in pair[0] for word in words)]


def canonical(path: str) -> str:
    """The one name that the tables use for something that has several."""
    for pattern, replacement in _spellings_with(*path.split(".", 2)[:2]):
        if found := re.fullmatch(pattern, path):
            return found.expand(replacement)
    return path


_DTYPE_ALIASES = {"float": "float32", "double": "float64", "half": "float16", "long": "int64", "int": "int32"}
_DTYPE_ALIASES |= {"short": "int16", "cfloat": "complex64", "cdouble": "complex128", "chalf": "complex32"}
_FORMATS = ("contiguous_format", "preserve_format", "channels_last", "channels_last_3d")
_LAYOUTS = ("strided", "sparse_coo", "sparse_csr", "_mkldnn", "sparse_csc", "sparse_bsr", "sparse_bsc", "jagged")
_SCHEMES = (
    "per_tensor_affine",
    "per_channel_affine",
    "per_tensor_symmetric",
    "per_channel_symmetric",
    "per_channel_affine_float_qparams",
)
CONSTANTS: dict[str, Any] = {
    **{f"torch.{name}": NamedDtype(code) for name, code in CODES.items()},
    **{f"torch.{alias}": NamedDtype(CODES[name]) for alias, name in _DTYPE_ALIASES.items()},
    **{f"torch.{name}": code for names in (_FORMATS, _LAYOUTS, _SCHEMES) for code, name in enumerate(names)},
    **{
        f"{home}.{name}": getattr(math, name)
        for home in ("math", "torch", "cmath", "numpy")
        for name in ("pi", "e", "inf", "nan")
    },
    **dict.fromkeys(["math.tau", "cmath.tau"], math.tau),
    "cmath.infj": complex(0, math.inf),
    "cmath.nanj": complex(0, math.nan),
    **{f"string.{name}": getattr(string, name) for name in string.__all__ if isinstance(getattr(string, name), str)},
    **{f"sys.float_info.{name}": getattr(sys.float_info, name) for name in ("max", "min", "epsilon")},
    "torch.__version__": "2.13.0",  # The release whose behaviour is ours.
    "torch.legacy_contiguous_format": 0,
    "torch.newaxis": None,
    "typing.TYPE_CHECKING": False,
    "sys.maxsize": 2**63 - 1,
    **dict.fromkeys(_within("torch.backends", "cudnn.enabled mkldnn.enabled"), True),
    **dict.fromkeys(_within("torch.backends.cudnn", "benchmark deterministic"), False),
}


class ArrayType(ClassType):
    """Of `x.numpy()`: the same memory as a tensor, on which torch's operators would give other results than numpy's."""


ARRAY = ArrayType("numpy.ndarray")
# `torch.FloatTensor` and its like, with the dtype of each.
TYPED_TENSORS = {f"torch.{ATEN_NAMES[code]}Tensor": code for code in (*range(8), CODES["bool"], CODES["bfloat16"])}
PLAIN_TYPES: dict[str, Type] = {
    "builtins.int": types.INT,
    "builtins.float": types.FLOAT,
    "builtins.bool": types.BOOL,
    "builtins.complex": types.COMPLEX,
    "builtins.str": types.STR,
    "types.NoneType": types.NONE,
    "torch.dtype": types.DTYPE,
    "torch.device": types.DEVICE,
    "torch.types.Device": types.UnionType([types.DEVICE, types.STR, types.INT, types.NONE]),
    "numpy.ndarray": ARRAY,
    "torch.Generator": types.GENERATOR,
    "torch.Size": types.ListType(types.INT),
    **dict.fromkeys(["typing.Any", "builtins.object"], types.ANY),
    **dict.fromkeys(["typing.NoReturn", "typing.Never"], types.NEVER),
    **dict.fromkeys(["numbers.Number", "torch.types.Number"], types.NUMBER),
    **dict.fromkeys(_within("torch", "layout memory_format qscheme SymInt"), types.INT),
    **dict.fromkeys(_within("torch", "Tensor nn.Parameter nn.parameter.Parameter"), types.TENSOR),
    **dict.fromkeys(TYPED_TENSORS, types.TENSOR),
}
# torch.jit knows these in annotations without any import.
BARE_TYPES: dict[str, Type] = {
    "Device": types.DEVICE,
    "NoneType": types.NONE,
    **dict.fromkeys(["number", "Scalar"], types.NUMBER),
}
# The name of each generic type, as `typing_forms` knows it.
GENERIC_TYPES = {
    **{f"builtins.{name}": name.title() for name in ("list", "dict", "tuple", "set")},
    **{
        f"typing.{name}": name
        for name in (
            "List Dict Tuple Set Optional Union Callable Sequence Iterable Annotated Final ClassVar Literal"
        ).split()
    },
    "typing.Iterator": "Iterable",
    "typing.MutableSequence": "List",
    **dict.fromkeys(["typing.Mapping", "typing.MutableMapping"], "Dict"),
    "torch.jit.Future": "Future",
}


def _exception_classes() -> dict[str, ClassType]:
    import builtins

    classes: dict[str, ClassType] = {"builtins.BaseException": ClassType("builtins.BaseException")}
    names = (
        "Exception ArithmeticError ZeroDivisionError OverflowError FloatingPointError LookupError IndexError KeyError"
        " RuntimeError NotImplementedError AssertionError AttributeError NameError TypeError ValueError UnicodeError"
        " StopIteration OSError FileNotFoundError TimeoutError ImportError EOFError"
        " RecursionError MemoryError ModuleNotFoundError PermissionError FileExistsError ConnectionError SystemError"
        " BufferError UnboundLocalError ReferenceError SyntaxError IsADirectoryError NotADirectoryError"
        " Warning UserWarning DeprecationWarning FutureWarning RuntimeWarning PendingDeprecationWarning"
    )
    for name in names.split():
        base = classes[f"builtins.{getattr(builtins, name).__base__.__name__}"]
        classes[f"builtins.{name}"] = ClassType(f"builtins.{name}", base)
    return classes


EXCEPTIONS = _exception_classes()
CLASS = ClassType("builtins.type")  # Of `type(x)`.
SLICE = types.NamedTupleType(
    "builtins.slice", [(name, types.OptionalType(types.INT)) for name in ("start", "stop", "step")]
)
BASE_EXCEPTION = EXCEPTIONS["builtins.BaseException"]

# Names that mean something only as a decorator, a base class or the value of a constant.
MARKERS = {
    *_within("torch.jit", "script script_if_tracing interface export ignore unused _drop _overload boolean_dispatch"),
    *_within("builtins", "property staticmethod classmethod"),
    *_within("dataclasses", "dataclass field InitVar KW_ONLY"),
    *_within("enum", "Enum IntEnum StrEnum auto"),
    *_within("typing", "NamedTuple TypedDict Required NotRequired Protocol overload TypeAlias"),
    "collections.namedtuple",
    "torch.nn.Module",
    "torch.autograd.Function",
}

# `x.float()` and its like, with the dtype that each gives.
TENSOR_CASTS = {
    **{
        name: CODES[_DTYPE_ALIASES.get(name, name)]
        for name in ["float", "double", "half", "long", "int", "short", "bool", "bfloat16", "cfloat", "cdouble"]
    },
    **{"byte": CODES["uint8"], "char": CODES["int8"]},
}
TENSOR_FORMS = {*TENSOR_CASTS, "tolist", "type", "nelement", "ndimension"}

# For each module whose functions are operators, how its names begin in the table of operators.
_OPERATOR_PREFIXES = {
    "torch": "aten::",
    "torch.functional": "aten::",
    "torch.Tensor": "aten::",
    "torch.linalg": "aten::linalg_",
    "torch.fft": "aten::fft_",
    "torch.special": "aten::special_",
    "torch.sparse": "aten::_sparse_",
}
MATH_FUNCTIONS = frozenset(
    (
        "acos acosh asin asinh atan atan2 atanh cbrt ceil comb copysign cos cosh degrees erf erfc exp exp2"
        " expm1 fabs factorial floor fmod frexp gamma gcd hypot isfinite isinf isnan isqrt lcm ldexp lgamma"
        " log log10 log1p log2 modf pow radians sin sinh sqrt tan tanh trunc"
    ).split()
)
_RENAMED_OPERATORS = {
    **{f"math.{name}": f"aten::{name}" for name in MATH_FUNCTIONS},
    **{f"math.{name}": f"ndscript::{name}" for name in ("isclose", "prod", "fsum")},
    **{
        f"cmath.{name}": f"ndscript::cmath_{name}"
        for name in ["sqrt", "exp", "log", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
    },
    **{
        f"cmath.{name}": f"ndscript::cmath_{name}"
        for name in ["asin", "acos", "atan", "asinh", "acosh", "atanh", "phase", "rect"]
    },
    **{f"cmath.{name}": f"aten::{name}" for name in ("isnan", "isinf", "isfinite")},
    **{f"builtins.{name}": f"aten::{name}" for name in ("hex", "oct", "bin", "ord", "chr", "divmod", "hash")},
    "builtins.id": "ndscript::id",
    "torch.jit.wait": "aten::wait",
    "torch.jit._unwrap_optional": "aten::_unwrap_optional",
    "math.remainder": "aten::mathremainder",
    "torch.nn.utils.rnn.pad_sequence": "aten::pad_sequence",
    "torch.autograd.grad": "aten::grad",
    "torch.autograd.backward": "aten::backward",
    "torch.backends.cudnn.is_acceptable": "aten::cudnn_is_acceptable",
    "torch._segment_reduce": "aten::segment_reduce",
    "torch.sparse.spdiags": "aten::_spdiags",
    "torch._C._infer_size": "aten::_infer_size",
}


@cache
def torch_functions() -> frozenset[str]:
    """The operators that are attributes of `torch`. `tools/torch_schemas.py` writes the file."""
    return frozenset(Path(__file__).with_name("torch_functions.txt").read_text(encoding="utf-8").split())


@cache
def _torch_members() -> dict[str, str]:
    lines = Path(__file__).with_name("torch_members.txt").read_text(encoding="utf-8").splitlines()
    return {line.partition(" ")[0]: f"{line} " for line in lines}


def torch_lacks(owner: str, name: str) -> bool:
    """Whether eager torch certainly has no such attribute. `tools/torch_schemas.py` writes the file."""
    return owner in _torch_members() and f" {name} " not in _torch_members()[owner]


def operator_name(path: str) -> str | None:
    """The operator that a dotted name would be, if there is one of that name."""
    if path in _RENAMED_OPERATORS:
        return _RENAMED_OPERATORS[path]
    module, _, name = path.rpartition(".")
    if module in _OPERATOR_PREFIXES:
        return _OPERATOR_PREFIXES[module] + name
    parts = path.split(".")
    # A fifth part names an overload, which matching finds anyway.
    if len(parts) in (4, 5) and parts[:2] == ["torch", "ops"] and parts[2] != "ndscript":
        return f"{parts[2]}::{parts[3]}"
    return None


def operator_prefix(module: str) -> str | None:
    return (
        f"{module.removeprefix('torch.ops.')}::" if module.startswith("torch.ops.") else _OPERATOR_PREFIXES.get(module)
    )
