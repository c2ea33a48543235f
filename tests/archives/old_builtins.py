"""Calls that only files from early torch 1.x have, on `X`, with what torch 2.13 gives. None is for a failure."""

import numpy as np

X = np.float32([[[[0, 1, 4], [9, 16, 25]]]])
CALLS = {
    "torch.adaptive_avg_pool2d(x, torch.list_with_default([1, 2], torch.size(x)))": np.float32([[[[6.5, 11.5]]]]),
    "torch.max_pool2d(x, torch._pair(2), torch._pair([1, 1]))": np.float32([[[[16, 25]]]]),
    "torch.tensor(torch.add(torch._single(3), torch.add(torch._triple(2), torch._quadruple(1))))": np.int64(
        [3, 2, 2, 2, 1, 1, 1, 1]
    ),
    'torch.__interpolate(x, None, 1.5, "nearest", None, None)': np.float32(
        [[[[0, 0, 1, 4], [0, 0, 1, 4], [9, 9, 16, 25]]]]
    ),
    'torch.__interpolate(x, 2, None, "area", None)': np.float32([[[[0.5, 2.5], [12.5, 20.5]]]]),
    'torch.__interpolate(x, [1, 4], None, "bilinear", False)': np.float32([[[[4.5, 7, 10.75, 14.5]]]]),
    'torch.__interpolate(x, [1, 2], None, "bicubic", True)': np.float32([[[[0, 4]]]]),
    'torch.__interpolate(x, None, [0.5, 1.5], "bilinear", None)': np.float32([[[[4.5, 7, 10.75, 14.5]]]]),
    'torch.__interpolate(x, None, [0.5, 1.5], "bilinear", None, False)': np.float32([[[[4.5, 6.5, 9.5, 13.5]]]]),
    'torch.__interpolate(x[0], 4, 3.0, "linear", True)': np.float32([[[0, 0.66667, 2, 4], [9, 13.66667, 19, 25]]]),
    'torch.__interpolate(x, 2, None, "nearest", True)': None,
    'torch.__interpolate(x, 2, None, "bilinear", None, None, True)': None,
    'torch.__upsample(x, [1, 4], None, "bilinear", None)': np.float32([[[[4.5, 7, 10.75, 14.5]]]]),
    "torch.__upsample_nearest(x[0], None, 2)": np.float32([[[0, 0, 1, 1, 4, 4], [9, 9, 16, 16, 25, 25]]]),
    "torch.__upsample_bilinear(x, [1, 5], None)": np.float32([[[[0, 0.5, 1, 2.5, 4]]]]),
    "torch.floordiv(torch.neg(x), 4)": np.float32([[[[-0, -1, -1], [-3, -4, -7]]]]),
    "torch.sub(2, x)": np.float32([[[[2, 1, -2], [-7, -14, -23]]]]),
    "torch.lt(4, x)": np.bool([[[[False, False, False], [True, True, True]]]]),
    "torch.type(x, 4)": np.int64([[[[0, 1, 4], [9, 16, 25]]]]),
    "ops.prim.T(torch.data(x)[0][0])": np.float32([[0, 9], [1, 16], [4, 25]]),
    "torch.mul(ops.prim.mT(x), ops.prim.ndim(x))": np.float32([[[[0, 36], [4, 64], [16, 100]]]]),
    "torch._list_to_tensor(torch._tensor_to_list(torch._list_to_tensor([1, 2])))": np.int32([1, 2]),
    "torch._ncf_unsqueeze(x[0][0][0], 3)": np.float32([[[0], [1], [4]]]),
    "torch._ncf_view(x, [3, 2, 7], 1)": np.float32([[[0], [1]], [[4], [9]], [[16], [25]]]),
    "torch._grad_sum_to_size(x, torch._size_if_not_equal([2, 1], [2, 3]))": np.float32([[5], [50]]),
    "torch._pack_sequence(x, torch.neg(x), None, None)[1]": np.float32([[[[-0, -1, -4], [-9, -16, -25]]]]),
    'torch.mul(x[0][0][0], int(torch.__contains__("abc", ops.prim.StringIndex("cb", -1))))': np.float32([0, 1, 4]),
    "torch.mul(x[0][0][0], int(torch.has_torch_function(x)))": np.float32([0, 0, 0]),
    '(torch._assert(True, "a"), torch._assert_int_or_pair([1], "a", "b"), x[0][0][0])[2]': np.float32([0, 1, 4]),
    '(torch._assert(torch.lt(torch.sum(x), 0), "a"), x)[1]': None,
}
