//! The short way for the usual element-wise op, whose operands a kernel can read as they lie.
//!
//! Most of it is inlined into the op, where the kind of each operand is known.

use ndspace_arena::{Result, raw::Home};
use ndspace_ops::{Dst, Element, Formula, Src};

use super::operand::Arg;
use crate::{Array, backend::fill, geometry::Shape, site::Site, storage::Storage};

/// Operands whose arrays are on the CPU, contiguous, and of the first one's shape or without axes.
#[derive(Clone, Copy)]
pub(super) struct Flat<'s> {
    /// Where the result goes.
    home: Home<'s>,
    rank: usize,
    len: usize,
}

impl<'s> Flat<'s> {
    #[inline(always)]
    pub(super) fn of<T: Element, const N: usize>(args: &[Arg<'_, 's, T>; N]) -> Option<Self> {
        let first = first_array(args);
        let mut home = first.home;
        for arg in args {
            if let Some(array) = arg.array() {
                let fits = std::ptr::eq(array, first) || array.dims() == first.dims();
                if !(array.is_contiguous() && array.is_on_host() && (fits || array.ndim() == 0)) {
                    return None;
                }
                home = home.newest(array.home);
            }
        }
        let (rank, len) = (first.ndim(), first.len());
        Some(Self { home, rank, len })
    }

    /// Whether `arg` gives its buffer to the result.
    #[inline(always)]
    pub(super) fn reuses<T: Element>(self, arg: &Arg<'_, 's, T>) -> bool {
        matches!(arg, Arg::Owned(array) if array.ndim() == self.rank && array.can_be_reused(self.home))
    }

    /// Applies `formula` in `result`, which was the operand `at`.
    #[inline(always)]
    pub(super) fn overwrite<T: Element, const N: usize>(
        self,
        formula: impl Formula<T, N>,
        args: &[Arg<'_, 's, T>; N],
        at: usize,
        result: &mut Array<'s, T>,
    ) -> Result<()> {
        let mut srcs = self.sources(args)?;
        srcs[at] = Src::Dst;
        result.home = self.home;
        let writer = result.storage.writer().expect("the buffer is not shared");
        let values = &mut writer.host()?[result.layout.offset()..][..self.len];
        formula.run(srcs, Dst::Init(values));
        Ok(())
    }

    /// Applies `formula` into a new array.
    #[inline(always)]
    #[track_caller]
    pub(super) fn compute<T: Element, const N: usize>(
        self,
        formula: impl Formula<T, N>,
        args: &[Arg<'_, 's, T>; N],
    ) -> Result<Array<'s, T>> {
        let layout = &first_array(args).layout;
        Ok(Array {
            storage: store(formula, self.sources(args)?, self.home, layout.shape())?,
            home: self.home,
            layout: layout.rewound(),
        })
    }

    #[inline(always)]
    fn sources<'a, T: Element, const N: usize>(
        self,
        args: &'a [Arg<'_, '_, T>; N],
    ) -> Result<[Src<'a, T>; N]> {
        let mut srcs = [Src::Dst; N];
        for at in 0..N {
            let array = match &args[at] {
                Arg::Owned(array) => array,
                Arg::Borrowed(array) => *array,
                Arg::Scalar(value) => {
                    srcs[at] = Src::Scalar(*value);
                    continue;
                }
            };
            let values = &array.storage.host()?[array.layout.offset()..];
            srcs[at] = if array.ndim() == self.rank {
                Src::Slice(&values[..self.len])
            } else {
                Src::Scalar(values[0])
            };
        }
        Ok(srcs)
    }
}

#[inline(always)]
fn first_array<'a, 's, T: Element, const N: usize>(
    args: &'a [Arg<'_, 's, T>; N],
) -> &'a Array<'s, T> {
    let mut first = None;
    for arg in args {
        first = first.or(arg.array());
    }
    first.expect("an operand is an array")
}

/// Its result fits two registers, so the array around it is built only once.
#[inline]
#[track_caller]
fn store<'s, T: Element, const N: usize>(
    formula: impl Formula<T, N>,
    srcs: [Src<'_, T>; N],
    home: Home<'s>,
    shape: &Shape,
) -> Result<Storage<'s, T>> {
    let mut fresh = Site::on_host(formula.name(), home).allocate(shape)?;
    fill(formula, srcs, &mut fresh)?;
    Ok(fresh.finish())
}
