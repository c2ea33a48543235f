"""Random calls of any operator, made from its schema, and facts that are true of their arguments."""

import numpy as np

from ndscript.typesys import types
from ndscript.typesys.dtypes import CODES, FAMILIES, dtype_names
from ndscript.typesys.schema import REQUIRED
from ndscript.typesys.shapes.annotated import promised
from ndscript.typesys.shapes.facts import Items, Maybe, TensorFact, as_shape, fact_of, run_in, run_of, with_sizes
from ndscript.typesys.sizes import parse_tensor_annotation
from ndscript.typesys.symbolic import UNKNOWN, as_atom, symbol

DTYPES = ["float32", "float64", "float16", "int64", "int32", "uint8", "bool", "complex64"]
WORDS = {
    "equation": ["ij,jk->ik", "ii", "...i,...i->...", "i,j", "b i j, b j k", "...ij->...ji", "i...,i->...", "ij->"],
    "padding": ["same", "valid"],
    "mode": ["constant", "replicate", "reflect", "circular", "reduced", "complete", "r"],
    "reduce": ["add", "sum", "prod"],
    "rounding_mode": ["floor", "trunc"],
    "indexing": ["ij", "xy"],
    "ord": ["fro"],
    "p": ["fro"],
}
INDICES = ("index", "indices", "repeats")


class Arguments:
    """The arguments of one call. They are drawn from a few sizes and one leading shape, so that they often fit."""

    def __init__(self, random, dtypes=DTYPES):
        self.random = random
        self.pool = random.choice([[2], [3], [4], [1], [2, 3], [2, 1], [2, 4], [1, 2, 3, 5], [0, 1, 2]])
        self.shape = [random.choice(self.pool) for _ in range(random.choice([0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5]))]
        self.dtype = dtypes[0] if random.random() < 0.6 else random.choice(DTYPES)
        self.defaults = random.choice([0.3, 0.7, 0.95])

    def tensor(self, name):
        random, shape, dtype = self.random, self.shape, self.dtype
        if random.random() < 0.3 and name not in ("self", "input"):
            shape = [random.choice([*self.pool, 1]) for _ in range(random.choice([0, 1, 1, 2, 2, len(shape)]))]
        elif name.endswith("bias") or name in ("vec", "window", "running_mean", "running_var"):
            shape = shape[-1:]
        if name in ("mask", "condition"):
            dtype = "bool"
        elif name in INDICES or (name == "target" and random.random() < 0.5):
            dtype = "int64"
        if random.random() < 0.08:
            dtype = random.choice(DTYPES)
        values = np.random.default_rng(random.getrandbits(32)).random(shape) * 1.5
        if len(shape) > 1 and shape[-1] == shape[-2] and dtype.startswith("float"):
            values = values + 5 * np.eye(shape[-1])  # So that it can be factorised.
        return np.asarray(values).astype(dtype)

    def whole_number(self, name):
        if "dim" in name or name in ("source", "destination", "axis0", "axis1"):
            return self.random.randint(-len(self.shape) - 1, len(self.shape))
        return self.random.choice([*self.pool, *self.pool, 1, 1, 2, 0, -1, 6])

    def value(self, parameter, type_):
        random, name = self.random, parameter.name
        if isinstance(type_, types.OptionalType):
            return None if random.random() < 0.4 else self.value(parameter, type_.element)
        if isinstance(type_, types.ListType):
            length = random.choice([1, 2, 2, 3, len(self.shape), len(self.shape), 0])
            if parameter.length and parameter.length > 1:
                length = parameter.length
            if type_.element is types.INT and name == "dims" and random.random() < 0.5:
                return random.sample(range(len(self.shape)), len(self.shape))
            return [self.value(parameter, type_.element) for _ in range(length)]
        if type_ is types.TENSOR:
            return self.tensor(name)
        if parameter.spelling == "ScalarType":
            return CODES[random.choice(DTYPES)]
        if type_ is types.INT:
            return 0 if parameter.spelling in ("Layout", "MemoryFormat") else self.whole_number(name)
        if type_ is types.STR:
            return random.choice(WORDS.get(name, [parameter.default]))
        choices = {types.BOOL: [False, True], types.FLOAT: [0.5, 1.0, 2.0], types.DEVICE: ["cpu"], types.COMPLEX: [1j]}
        return None if type_ is types.GENERATOR else random.choice(choices.get(type_, [0, 1, 2, 5, 0.5, 3.0]))

    def of(self, schema):
        return [
            parameter.default
            if parameter.default is not REQUIRED and self.random.random() < self.defaults
            else self.value(parameter, parameter.type)
            for parameter in schema.parameters
        ]


def blurred(fact, random):
    """A fact that says less than `fact`."""
    if random.random() < 0.1:
        return UNKNOWN
    if type(fact) is TensorFact:
        families = [family for family, members in FAMILIES.items() if fact.dtype in members]
        dtype = random.choice([fact.dtype] * 9 + [None, *families])
        return TensorFact(dtype, as_shape(blurred(Items(fact.shape), random)))
    if type(fact) is not Items:
        return fact
    items = [blurred(item, random) for item in fact.items]
    if random.random() < 0.3:
        start = random.randint(0, len(items))
        end = random.randint(start, len(items))
        items[start:end] = [run_of(items[start:end])]
    return Items(tuple(items))


def is_true_of(fact, value):
    if fact is UNKNOWN:
        return True
    if type(fact) is Maybe:
        return value is None or is_true_of(fact.value, value)
    if type(fact) is TensorFact:
        actual = fact_of(value)
        return (not fact.dtype or actual.dtype in dtype_names(fact.dtype)) and is_true_of(
            Items(fact.shape), value.shape
        )
    if type(fact) is not Items:
        return fact == value or (fact != fact and value != value)
    items, run = list(fact.items), run_in(fact.items)
    if run is not None:
        items[run : run + 1] = [items[run].each] * (len(value) - len(items) + 1)
    return len(items) == len(value) and all(map(is_true_of, items, value))


def fits(revealed, tensor, names):
    """Whether the text that `reveal_type` gives describes `tensor`, where `names` have these values."""
    described = parse_tensor_annotation(revealed.replace("?", "_"))
    if described.dtype and fact_of(tensor).dtype not in dtype_names(described.dtype):
        return False
    values = {as_atom(symbol(name)): value for name, value in names.items()}
    return is_true_of(with_sizes(Items(promised(described).shape), values), tensor.shape)
