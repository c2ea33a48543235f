"""Random calls of the layers' operators, as `(name, *arguments)`. Some are wrong on purpose, and must be refused."""

import numpy as np

FAMILIES = []


def family(function):
    FAMILIES.append(function)
    return function


class Draw:
    def __init__(self, seed):
        self.generator = np.random.default_rng(seed)
        self.dtype = self.one_of("float32", "float64")

    def one_of(self, *choices):
        return choices[self.generator.integers(len(choices))]

    def flag(self):
        return self.one_of(False, True)

    def maybe(self, value):
        return self.one_of(None, value)

    def int(self, least, most):
        return int(self.generator.integers(least, most + 1))

    def ints(self, count, least, most):
        return [self.int(least, most) for _ in range(count)]

    def labels(self, least, most, *shape):
        return np.asarray(self.generator.integers(least, most + 1, shape))

    def floats(self, *shape):
        return np.array(self.generator.standard_normal(shape), self.dtype, order=self.one_of("C", "C", "F"))

    def weights(self, *shape):
        return self.floats(*shape) / max(shape[-1], 1) ** 0.5

    def shares(self, *shape):
        return np.array(self.generator.random(shape), self.dtype)

    def batch(self):
        return self.one_of([], [1], [2], [3], [0])


@family
def dense(draw):
    batch, (left, right, outputs) = draw.ints(draw.int(0, 3), 0, 3), draw.ints(3, 1, 4)
    bias = draw.maybe(draw.floats(outputs))
    yield "linear", draw.floats(*batch, left), draw.floats(outputs, draw.one_of(left, left, right)), bias
    yield "linear", draw.floats(*batch, left), draw.floats(left), None
    yield "bilinear", draw.floats(*batch, left), draw.floats(*batch, right), draw.floats(outputs, left, right), bias


@family
def convolution(draw):
    rank, groups, inputs, outputs = draw.ints(4, 1, 3)
    tensor = draw.floats(*draw.batch(), groups * inputs, *draw.ints(rank, 1, 7))
    kernel, stride, dilation = draw.ints(rank, 1, 3), draw.ints(rank, 1, 3), draw.ints(rank, 1, 2)
    padding, bias = draw.ints(rank, 0, 3), draw.maybe(draw.floats(groups * outputs))
    weight = draw.floats(groups * outputs, inputs, *kernel)
    yield f"conv{rank}d", tensor, weight, bias, stride, padding, dilation, groups
    yield f"conv{rank}d", tensor, weight, bias, [1], draw.one_of("same", "valid"), dilation, groups
    yield "_convolution", tensor, weight, bias, stride, padding, dilation, False, [0], groups, False, False, True, True
    weight, extra = draw.floats(groups * inputs, outputs, *kernel), [draw.int(0, step - 1) for step in stride]
    if tensor.size:
        padding = [min(margin, (size - 1) // 2) for margin, size in zip(padding, kernel)]
        yield f"conv_transpose{rank}d", tensor, weight, bias, stride, padding, extra, groups, dilation
    yield "conv_tbc", draw.shares(5, 2, inputs), draw.shares(3, inputs, outputs), draw.floats(outputs), padding[0]


@family
def convolution_in_blocks(draw):
    rank = draw.one_of(1, 2, 2, 2, 3)
    groups, inputs, outputs = draw.one_of((1, 12, 5), (3, 4, 2), (14, 1, 1), (13, 1, 1), (9, 1, 2))
    tensor = draw.floats(
        draw.int(1, 2), groups * inputs, *draw.ints(rank, *[(1500, 3000), (20, 70), (8, 15)][rank - 1])
    )
    kernel = draw.one_of([3] * rank, [5] * rank, draw.ints(rank, 1, 4))
    weight, bias = draw.weights(groups * outputs, inputs, *kernel) / 4, draw.maybe(draw.floats(groups * outputs))
    stride, dilation = draw.one_of([1], [2], draw.ints(rank, 1, 3)), draw.one_of([1], draw.ints(rank, 1, 2))
    yield f"conv{rank}d", tensor, weight, bias, stride, draw.ints(rank, 0, 2), dilation, groups
    yield f"conv{rank}d", tensor, weight, bias, [1], "same", dilation, groups


@family
def depthwise_convolution(draw):
    channels, kernel, stride = draw.int(60, 200), draw.one_of(3, 5), draw.int(1, 2)
    tensor = draw.floats(draw.int(1, 2), channels, *draw.ints(2, 4, 16))
    tensor.flat[:: tensor.size // 3] = draw.one_of(0, 0, np.inf, np.nan)
    weight = draw.weights(channels, 1, kernel, kernel)
    yield "conv2d", tensor, weight, draw.maybe(draw.floats(channels)), [stride], [kernel // 2], [1], channels


@family
def pooling(draw):
    rank = draw.int(1, 3)
    tensor = draw.floats(*draw.batch(), draw.int(1, 3), *draw.ints(rank, 2, draw.one_of(8, 8, 14)))
    kernel = draw.ints(rank, 1, draw.one_of(3, 4, 12))
    window = kernel, draw.one_of([], draw.ints(rank, 1, 4)), [draw.int(0, size // 2) for size in kernel]
    divisor = [draw.maybe(3)] * (rank > 1)
    if all(size <= room for size, room in zip(kernel, tensor.shape[-rank:])):
        yield f"avg_pool{rank}d", tensor, *window, draw.flag(), draw.flag(), *divisor
        yield f"avg_pool{rank}d", (tensor * 9).astype("int64"), *window, draw.flag(), draw.flag(), *divisor
    sizes = draw.one_of([1] * rank, draw.ints(rank, 1, 9))
    yield f"adaptive_avg_pool{rank}d", tensor, sizes
    tensor = tensor.round()  # Ties show which index wins.
    tensor.flat[::5] = draw.one_of(0, np.nan, -np.inf)
    yield f"max_pool{rank}d", tensor, *window, draw.ints(rank, 1, 2), draw.flag()
    yield f"max_pool{rank}d_with_indices", tensor, *window, draw.ints(rank, 1, 2), draw.flag()
    yield f"adaptive_max_pool{rank}d", tensor, sizes
    if rank > 1:
        tensor = draw.floats(2, 3, *draw.ints(rank, 8, 12))
        yield (
            f"fractional_max_pool{rank}d",
            tensor,
            draw.ints(rank, 1, 3),
            draw.ints(rank, 1, 5),
            draw.shares(2, 3, rank),
        )


@family
def padding(draw):
    rank = draw.int(1, 3)
    tensor = draw.floats(*draw.batch(), 2, *draw.ints(rank, 5, 6))
    for mode in ("constant", "reflect", "replicate"):
        yield "pad", tensor, draw.ints(2 * rank, draw.one_of(-2, 0), 3), mode, 1.5 if mode == "constant" else None
    yield "pad", tensor, draw.ints(2 * rank, -1, 2), "circular", None


@family
def normalisation(draw):
    tensor = draw.floats(draw.int(2, 3), 6, *draw.ints(draw.int(1, 3), 2, 4)) + draw.one_of(0, 5)
    shape = list(tensor.shape[-draw.int(1, 2) :])
    affine = draw.maybe(draw.floats(*shape)), draw.maybe(draw.floats(*shape))
    yield "native_layer_norm", tensor, shape, *affine, 1e-2
    yield "rms_norm", tensor, shape, affine[0], draw.maybe(1e-3)
    affine = draw.maybe(draw.floats(6)), draw.maybe(draw.floats(6))
    yield "group_norm", tensor, draw.int(1, 4), *affine, 1e-2, False
    running = draw.one_of((None, None), (draw.floats(6), draw.shares(6)))
    yield "batch_norm", tensor, *affine, *running, draw.flag(), 0.3, 1e-2, False
    yield "instance_norm", tensor, *affine, *running, draw.flag(), 0.3, 1e-2, False
    yield "native_batch_norm", tensor, *affine, draw.floats(6), draw.shares(6), draw.flag(), 0.3, 1e-2
    yield "_weight_norm", draw.floats(3, 4, 2), draw.floats(3, 1, 1), 0


@family
def interpolation(draw):
    rank = draw.one_of(1, 2, 2, 3)
    tensor = draw.floats(draw.int(1, 2), draw.int(1, 3), *draw.ints(rank, 1, draw.one_of(6, 12, 200 // rank**2)))
    tensor = np.ascontiguousarray(tensor)
    if rank == 2 and draw.flag():
        tensor = draw.labels(0, 255, *tensor.shape).astype("uint8")
    factors = [draw.one_of(0.3, 0.6, 1.0, 1.1, 1.7, 2.0, 2.1) for _ in range(rank)]
    sizes, factors = draw.one_of((draw.ints(rank, 1, 20), None), (None, factors))
    yield f"upsample_nearest{rank}d", tensor, sizes, factors
    yield f"_upsample_nearest_exact{rank}d", tensor, sizes, factors
    yield f"upsample_{['', 'bi', 'tri'][rank - 1]}linear{rank}d", tensor, sizes, draw.flag(), factors
    # For an output of one column, torch's antialiased kernels give every row the value of the first.
    if rank == 2 and (sizes[1] if sizes else int(tensor.shape[3] * factors[1])) != 1:
        for name in ("upsample_bicubic2d", "_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"):
            yield name, tensor, sizes, draw.flag(), factors
        yield "_upsample_lanczos2d_aa", tensor, sizes, False, factors


@family
def sampling(draw):
    rank, batch = draw.int(2, 3), draw.int(0, 2)
    tensor, grid = draw.floats(batch, 2, *draw.ints(rank, 1, 5)), draw.floats(batch, *draw.ints(rank, 1, 4), rank)
    yield "grid_sampler", tensor, grid * draw.one_of(0.5, 3), draw.int(0, 2), draw.int(0, 2), draw.flag()
    yield "affine_grid_generator", draw.floats(2, rank, rank + 1), [2, 3, *draw.ints(rank, 1, 4)], draw.flag()


@family
def rearranging(draw):
    window = draw.ints(2, 1, 3), draw.ints(2, 1, 2), draw.ints(2, 0, 2), draw.ints(2, 1, 3)
    batch, sizes, factor = draw.batch(), draw.ints(2, 2, 7), draw.int(1, 3)
    yield "im2col", draw.floats(*batch, 2, *sizes), *window
    steps = [(n + 2 * margin - gap * (taps - 1) - 1) // step + 1 for n, taps, gap, margin, step in zip(sizes, *window)]
    yield "col2im", draw.floats(*batch, 2 * np.prod(window[0]), abs(np.prod(steps))), sizes, *window
    yield "pixel_shuffle", draw.floats(*batch, 8, *sizes), factor
    yield "pixel_unshuffle", draw.floats(3, 2, 6, 4), factor
    yield "channel_shuffle", draw.floats(2, 8, *sizes), factor


@family
def losses(draw):
    shape, reduction = draw.ints(draw.int(0, 3), 0, 4), draw.int(0, 2)
    tensor, target, shares = draw.floats(*shape), draw.floats(*shape), draw.shares(*shape)
    signs, weight = np.asarray(np.sign(target)), draw.maybe(draw.shares(*shape[-1:]))
    for name in ("l1_loss", "mse_loss", "soft_margin_loss"):
        yield name, tensor, target, reduction
    for name in ("smooth_l1_loss", "huber_loss"):
        yield name, tensor, target, reduction, draw.one_of(0.0, 0.5, 2.0)
    yield "binary_cross_entropy", shares, np.asarray(shares.round()), weight, reduction
    yield "binary_cross_entropy_with_logits", tensor, shares, weight, draw.maybe(draw.shares(*shape[-1:])), reduction
    yield "poisson_nll_loss", shares, np.asarray(abs(target) * 3), draw.flag(), draw.flag(), 1e-3, reduction
    yield "hinge_embedding_loss", tensor, signs, 0.7, reduction
    yield "margin_ranking_loss", tensor, shares, signs, 0.2, reduction
    yield "cosine_embedding_loss", tensor, shares, draw.labels(-1, 1, *shape[:-1]), 0.2, reduction
    order = draw.one_of(0.0, 0.5, 1.0, 2.0, 3.0)
    yield "triplet_margin_loss", tensor, target, shares, 0.8, order, 1e-6, draw.flag(), reduction
    yield "pairwise_distance", tensor, target, order, 1e-3, draw.flag()
    yield "pdist", np.ascontiguousarray(tensor), order
    yield "cosine_similarity", tensor, draw.one_of(target, draw.floats(*shape[1:])), draw.int(-2, 1), 0.1


@family
def class_losses(draw):
    classes, reduction = draw.int(1, 5), draw.int(0, 2)
    batch = draw.ints(draw.int(0, 3), 1, 3)
    scores, labels = draw.floats(*batch[:1], classes, *batch[1:]), draw.labels(0, classes - 1, *batch)
    weight, ignored, smoothing = draw.maybe(draw.shares(classes)), draw.one_of(-100, 0), draw.one_of(0.0, 0.2)
    yield "nll_loss_nd", scores, labels, weight, reduction, ignored
    yield (
        "cross_entropy_loss",
        scores,
        draw.one_of(labels, np.asarray(labels + 1)),
        weight,
        reduction,
        ignored,
        smoothing,
    )
    yield "cross_entropy_loss", scores, draw.shares(*scores.shape), weight, reduction, ignored, smoothing
    yield "multi_margin_loss", scores, labels, draw.int(1, 2), 0.7, weight, reduction
    yield "multilabel_margin_loss", scores, draw.labels(-1, classes - 1, *scores.shape), reduction
    lengths = draw.ints(3, 0, 4)
    targets = draw.one_of(draw.labels(1, 3, 3, 4), draw.labels(1, 3, sum(lengths)))
    yield "ctc_loss", -draw.shares(7, 3, 4), targets, draw.ints(3, 0, 7), lengths, 0, reduction, draw.flag()


@family
def embedding(draw):
    weight, indices = draw.floats(6, 3), draw.labels(draw.one_of(0, 0, 0, -1), 5, 8)
    yield "embedding", weight, draw.one_of(indices, indices.reshape(2, 4), indices[0, ...], indices.astype("int32"))
    yield "embedding_renorm_", weight, abs(indices), 1.2, draw.one_of(1.0, 2.0)


@family
def attention(draw):
    batch = draw.ints(draw.int(0, 2), 1, 3)
    length, sources = draw.one_of(draw.ints(2, 1, 5), draw.ints(2, 100, 400))
    query = draw.floats(*batch, length, 4) * draw.one_of(1, 1, 12)
    mask = draw.one_of(None, None, draw.shares(length, sources) < 0.6, draw.floats(*batch, 1, sources))
    key, value = draw.floats(*batch, sources, 4), draw.floats(*batch[draw.int(0, 1) :], sources, draw.int(3, 4))
    yield "scaled_dot_product_attention", query, key, value, mask, 0.0, mask is None and draw.flag()


@family
def transformer(draw):
    tensor = draw.floats(2, 5, 8)
    attention = draw.weights(24, 8), draw.floats(24), draw.weights(8, 8), draw.floats(8)
    shape, kind = draw.one_of(([5, 5], 0), ([2, 5], 1), ([2, 2, 5, 5], 2))
    mask, kind = draw.one_of((None, None), (draw.shares(*shape) < 0.4, kind))
    other = draw.one_of(tensor, draw.floats(2, 5, 8))
    yield "_native_multi_head_attention", tensor, other, other, 8, 2, *attention, mask, True, draw.flag(), kind
    norms = [draw.floats(8) for _ in range(4)]
    feed_forward = draw.weights(6, 8), draw.floats(6), draw.weights(8, 6), draw.floats(8)
    options = draw.flag(), draw.flag(), 1e-5
    yield "_transformer_encoder_layer_fwd", tensor, 8, 2, *attention, *options, *norms, *feed_forward, mask, kind


@family
def recurrent(draw):
    name, gates = draw.one_of(("lstm", 4), ("lstm", 4), ("gru", 3), ("rnn_tanh", 1), ("rnn_relu", 1))
    layers, directions, biased, batch = draw.int(1, 3), draw.int(1, 2), draw.flag(), draw.int(1, 3)
    width = draw.one_of(2, 4) if name == "lstm" else 4
    parameters = []
    for layer in range(layers):
        for _ in range(directions):
            parameters += [draw.weights(gates * 4, width * directions if layer else 3), draw.weights(gates * 4, width)]
            parameters += [draw.floats(gates * 4) for _ in range(2 * biased)] + [draw.weights(2, 4)] * (width == 2)

    def state(*lead):
        return [draw.floats(*lead, width), draw.floats(*lead, 4)] if name == "lstm" else draw.floats(*lead, 4)

    options = state(layers * directions, batch), parameters, biased, layers, 0.5, False, directions == 2
    yield name, draw.floats(4, batch, 3), *options, False
    yield name, draw.floats(batch, 4, 3), *options, True
    sizes = np.array([batch, *sorted(draw.ints(3, 1, batch), reverse=True)])
    data = draw.floats(sizes.sum(), 3)
    yield name, data, sizes, *options
    yield "_pad_packed_sequence", data, sizes, draw.flag(), 1.5, draw.int(3, 6)
    yield "_pack_padded_sequence", draw.floats(4, 4, 2), draw.one_of(sizes, sizes[::-1].copy()), draw.flag()
    if width == 4:
        yield f"{name}_cell", draw.floats(batch, 3), state(batch), *parameters[:2], *(parameters[2:4] * biased)
