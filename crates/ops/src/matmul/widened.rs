//! Products whose `b` is stored in 16 bits. It is widened as it is packed or loaded, and never whole.

use std::any::Any;
use std::mem::MaybeUninit;

use half::{bf16, f16};

use super::{Epilogue, Matrix, matmul_kernel, scratch_kernel};
use crate::kernels::active_table;
use crate::operand::Out;
use crate::simd::FloatSimd;
use crate::{Dst, Element};

#[allow(clippy::type_complexity)]
struct WidenedKernels<T, B: 'static> {
    scratch: fn(&Matrix<'_, T>, &Matrix<'_, B>) -> usize,
    matmul: fn(&Matrix<'_, T>, &Matrix<'_, B>, &Epilogue<'_, T>, Dst<'_, T>, Out<'_, T>),
}

impl<B: Element> WidenedKernels<f32, B> {
    const fn of<S: FloatSimd<Scalar = f32>>() -> Self {
        Self {
            scratch: scratch_kernel::<S, B>,
            matmul: matmul_kernel::<S, B>,
        }
    }

    #[inline]
    fn active() -> &'static Self {
        let WidenedTable(first, second) = active_table!(WidenedTable<f32>);
        let both: [&'static dyn Any; 2] = [first, second];
        (both.into_iter().find_map(<dyn Any>::downcast_ref)).expect("`b` holds f16 or bf16")
    }
}

struct WidenedTable<T>(WidenedKernels<T, f16>, WidenedKernels<T, bf16>);

impl WidenedTable<f32> {
    const fn of<S: FloatSimd<Scalar = f32>>() -> Self {
        Self(WidenedKernels::of::<S>(), WidenedKernels::of::<S>())
    }
}

/// As [`matmul_scratch`](super::matmul_scratch), for [`matmul_widened`].
#[inline]
pub fn matmul_widened_scratch<B: Element>(a: &Matrix<'_, f32>, b: &Matrix<'_, B>) -> usize {
    (WidenedKernels::active().scratch)(a, b)
}

/// As [`matmul`](super::matmul), for a `b` of `f16` or `bf16`. All arithmetic is in `f32`.
///
/// # Panics
/// As `matmul` does, and if `b` has another type.
#[inline]
pub fn matmul_widened<'o, B: Element>(
    a: Matrix<'_, f32>,
    b: Matrix<'_, B>,
    epilogue: Epilogue<'_, f32>,
    mut out: Dst<'o, f32>,
    scratch: &mut [MaybeUninit<f32>],
) -> &'o mut [f32] {
    (WidenedKernels::active().matmul)(&a, &b, &epilogue, out.reborrow(), scratch);
    // SAFETY: the kernel has written every element, or panicked.
    unsafe { out.assume_init() }
}
