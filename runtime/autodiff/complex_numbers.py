"""Which derivatives hold for complex tensors. Any other refuses them.

As in torch, the gradient by `z` is that by its real part, plus `1j` times that by its imaginary part.
"""


def _names(text: str) -> frozenset[str]:
    return frozenset(f"{space}::{name}" for name in text.split() for space in ("aten", "prim", "ndscript"))


# Their formulas multiply by the transpose of the Jacobian. Between two conjugations, that is its adjoint.
HOLOMORPHIC = _names("""
    add sub subtract rsub mul multiply div divide true_divide reciprocal pow square sqrt rsqrt addcmul addcdiv lerp
    exp exp2 expm1 log log2 log10 log1p sigmoid sin cos tan sinh cosh tanh asin acos atan atanh asinh
    matmul linalg_matmul mm bmm mv dot outer ger addmm addmv addbmm baddbmm addr linear einsum linalg_cross
    prod index_add index_add_ inverse linalg_inv linalg_inv_ex linalg_solve linalg_solve_ex linalg_solve_triangular
    det linalg_det logdet matrix_exp linalg_matrix_exp linalg_lu_factor_ex linalg_lu_factor
""")

# Their formulas or decompositions only move and add elements, or have the conjugates that they need.
AS_WRITTEN = _names("""
    real imag complex polar abs absolute angle sgn conj _conj conj_physical _conj_physical resolve_conj resolve_neg
    view_as_real view_as_complex view_as_real_copy view_as_complex_copy neg negative positive
    to type_as cpu clone contiguous alias as_tensor copy copy_ fill fill_ zero zero_ subscript embedded
    expand expand_as broadcast_to broadcast_tensors view view_as reshape reshape_as _unsafe_view flatten ravel
    unflatten squeeze unsqueeze atleast_1d atleast_2d atleast_3d t transpose swapaxes swapdims permute movedim moveaxis
    numpy_T mT mH matrix_H adjoint select slice narrow unbind rows split split_with_sizes chunk tensor_split unfold
    as_strided diagonal diag diag_embed tril triu select_scatter slice_scatter diagonal_scatter
    cat concat concatenate stack hstack vstack dstack column_stack block_diag repeat tile repeat_interleave
    flip flipud fliplr roll rot90 constant_pad_nd pad where masked_fill masked_fill_ masked_select
    index index_put index_put_ index_select gather scatter scatter_ scatter_add scatter_add_ take put put_
    sum sum_to_size mean cumsum cumprod trace diff norm linalg_vector_norm frobenius_norm linalg_norm linalg_matrix_norm
    dist tensordot inner kron cross linalg_multi_dot matrix_power linalg_matrix_power linalg_eig linalg_eigvals
    linalg_pinv pinverse cholesky_solve triangular_solve linalg_lu lu_unpack lu_solve linalg_lu_solve
    index_copy index_copy_ index_fill index_fill_ masked_scatter masked_scatter_ take_along_dim diagflat meshgrid
    hsplit vsplit dsplit chain_matmul linalg_tensorinv linalg_tensorsolve linalg_vander vander trapezoid trapz
    cumulative_trapezoid stft istft fft_fftshift fft_ifftshift
""") | {
    f"aten::fft_{kind}{rank}" for kind in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft") for rank in ("", 2, "n")
}
