//! Running sums.

use ndspace_arena::Result;
use ndspace_ops::Element;

use super::{
    CpuKernel, Output, PlainView, ScratchView,
    lanes::{Summand, share_rows, zeroed},
};

/// The running sums along the middle of `dims`, from its far end if `reverse`. `x` is not empty.
pub(crate) struct CumsumCall<'a> {
    pub(crate) x: PlainView<'a>,
    pub(crate) dims: [usize; 3],
    pub(crate) reverse: bool,
    pub(crate) out: Output<'a>,
}

impl CpuKernel for CumsumCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let Self {
            x,
            dims,
            reverse,
            out,
        } = self;
        with_number!(x.dtype(), T => out.fill(|out| cumsum::<T>(x.values(), dims, reverse, zeroed(out))));
        Ok(())
    }
}

fn cumsum<'o, T: Summand>(
    x: &[T],
    [_, len, inner]: [usize; 3],
    reverse: bool,
    out: &'o mut [T],
) -> &'o mut [T] {
    /// How many neighbouring lanes are summed side by side.
    const TILE: usize = 256;
    let add = |total: &mut T::Total, x: T| -> T {
        *total = total.plus(x.cast());
        total.cast()
    };
    share_rows(x.len(), out, len * inner, |o, out| {
        let x = &x[o * out.len()..][..out.len()];
        if inner == 1 {
            let (mut total, pairs) = (T::Total::ZERO, out.iter_mut().zip(x));
            let step = |(out, &x): (&mut T, &T)| *out = add(&mut total, x);
            return if reverse {
                pairs.rev().for_each(step)
            } else {
                pairs.for_each(step)
            };
        }
        for first in (0..inner).step_by(TILE) {
            let totals = &mut [T::Total::ZERO; TILE][..TILE.min(inner - first)];
            for i in 0..len {
                let start = if reverse { len - 1 - i } else { i } * inner + first;
                for ((total, out), &x) in totals.iter_mut().zip(&mut out[start..]).zip(&x[start..])
                {
                    *out = add(total, x);
                }
            }
        }
    });
    out
}
