"""torch's built-in classes that an archive may hold."""

from ndscript.runtime.operators.quantized.convolution import PackedConvolution2d, PackedConvolution3d
from ndscript.runtime.operators.quantized.embedding import PackedEmbedding
from ndscript.runtime.operators.quantized.linear import PackedLinear
from ndscript.runtime.operators.quantized.packed import Packed
from ndscript.runtime.operators.quantized.recurrent import PackedCell

_ALL: tuple[type[Packed], ...] = (PackedLinear, PackedConvolution2d, PackedConvolution3d, PackedCell, PackedEmbedding)
CLASSES = {kind.name: kind for kind in _ALL}
