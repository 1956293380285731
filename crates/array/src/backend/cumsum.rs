//! Running sums.

use ndspace_arena::Result;
use ndspace_ops::cumsum;

use super::{CpuKernel, Output, PlainView, ScratchView};
use crate::geometry::{Layout, Shape};

/// The running sums along the middle of `dims`, from its far end if `reverse`. `x` is not empty. On
/// the CPU, it may have any layout for which there are [`strides_in_order`].
pub(crate) struct CumsumCall<'a> {
    pub(crate) x: PlainView<'a>,
    pub(crate) dims: [usize; 3],
    pub(crate) reverse: bool,
    pub(crate) out: Output<'a>,
}

/// The strides of `layout` as `dims`, if it has some and they walk its memory forwards. Any other
/// layout is read faster by a copy, which goes in blocks.
pub(crate) fn strides_in_order(
    layout: &Layout,
    dims @ [_, len, inner]: [usize; 3],
) -> Option<[usize; 3]> {
    if layout.is_contiguous() {
        return Some([len * inner, inner, 1]);
    }
    let layout = layout.reshape(&Shape::new("cumsum", &dims).ok()?)?;
    let (mut strides, mut least) = ([0; 3], 0);
    for axis in (0..3).rev().filter(|&axis| dims[axis] > 1) {
        let stride = usize::try_from(layout.strides()[axis]).ok();
        least = stride.filter(|&stride| stride >= least)?;
        strides[axis] = least;
    }
    Some(strides)
}

impl CpuKernel for CumsumCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let Self {
            x,
            dims,
            reverse,
            out,
        } = self;
        let strides = strides_in_order(x.layout, dims).expect("the op copied it");
        with_number!(x.dtype(), T => {
            let x = &x.buffer.values::<T>()[x.layout.offset()..];
            out.fill(|out| cumsum(x, dims, strides, reverse, out));
        });
        Ok(())
    }
}
