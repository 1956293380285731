//! A GPU's back end: queues the kernels of `ndspace-cuda`, whose docs say how to add one.
//!
//! Every `unsafe` block here rests on the same facts. The arguments follow the kernel's parameters
//! in `crates/cuda/kernels`. The caller has checked shapes and devices, and a layout stays inside
//! its buffer. A kernel fills all of its output. And a buffer may be dropped while a kernel is
//! queued on it, since its next use, or its release, comes later in the same stream.
#![allow(unsafe_code)]

mod image;
mod matmul;
mod operands;
mod reduce;
mod sequence;
mod transfer;

use std::mem::MaybeUninit;

use ndspace_arena::Result;
use ndspace_cuda::{Address, Gpu, Grid, arguments, formula_code};
use ndspace_ops::{AdamStep, DType, Element, Extreme, Float, Formula, Number, Reduce, SgdStep};

use self::operands::{Source, Walk, start, target};
use super::{Backend, Comparison, Input, Output, Product};
use crate::{Array, site::Site};

pub(crate) struct Cuda(pub(crate) &'static Gpu);

/// Queues a kernel: `launch!(self, name::<T>(arguments) on grid)`.
macro_rules! launch {
    ($cuda:expr, $name:ident::<$type:ty>($($argument:expr),* $(,)?) on $grid:expr) => {
        $cuda.0.launch(stringify!($name), <$type>::DTYPE, $grid, arguments![$($argument),*])
    };
}
use launch;

// Nothing here is inlined, so that the CPU's path through an op stays short.
impl Backend for Cuda {
    #[inline(never)]
    fn get<T: Element>(&self, x: &Array<'_, T>, position: usize) -> Result<T> {
        let buffer = Address::of(x.storage.buffer().as_ptr());
        // SAFETY: the position is in the buffer, which is initialised.
        unsafe { self.value_at(buffer.offset::<T>(position)) }
    }

    #[inline(never)]
    fn read<T: Element>(&self, x: &Array<'_, T>, visit: impl FnMut(&[T])) -> Result<()> {
        self.read_in_parts(x, visit)
    }

    #[inline(never)]
    fn write<T: Element>(&self, values: &[T], out: Output<'_, T>) -> Result<()> {
        assert_eq!(out.layout.range(), Some(0..values.len()));
        // SAFETY: the values fill the output.
        unsafe { self.0.write(values, target(out)) }
    }

    #[inline(never)]
    fn generate<T: Element>(
        &self,
        value: impl FnMut(usize) -> T,
        out: Output<'_, T>,
    ) -> Result<()> {
        self.write_in_parts(value, out)
    }

    fn copy<T: Element>(&self, x: Input<'_, T>, out: Output<'_, T>) -> Result<()> {
        self.select(Input::Scalar(true), [x, Input::Scalar(T::ZERO)], out)
    }

    #[inline(never)]
    fn map<T: Element, const N: usize>(
        &self,
        formula: impl Formula<T, N>,
        inputs: [Input<'_, T>; N],
        out: Output<'_, T>,
    ) -> Result<()> {
        const { assert!(N <= 3) };
        let (code, layout) = (formula_code(formula.name()), out.layout);
        // SAFETY: see the module.
        unsafe {
            let out = target(out);
            let [a, b, c] = std::array::from_fn(|i| match inputs.get(i) {
                Some(Input::Output) => Source::array(out, layout),
                Some(&input) => Source::of(input),
                None => Source::number(T::ZERO),
            });
            let walk = Walk::new(layout.shape(), [a.layout, b.layout, c.layout, Some(layout)]);
            launch!(self, map::<T>(code, walk, a.start, a.number, b.start, b.number, c.start, c.number, out)
                on Grid::each(walk.count))
        }
    }

    #[inline(never)]
    fn cast<T: Element, U: Element>(&self, x: Input<'_, T>, out: Output<'_, U>) -> Result<()> {
        use DType::{Bool, F32, F64, I32, I64, U8, U32};
        let to = [Bool, U8, I32, U32, I64, F32, F64]
            .iter()
            .position(|&to| to == U::DTYPE);
        let (to, x) = (
            to.expect("the kernel has a case for each type") as u32,
            Source::of(x),
        );
        let walk = Walk::new(out.layout.shape(), [x.layout, None, None, None]);
        // SAFETY: see the module.
        unsafe {
            launch!(self, cast::<T>(to, walk, x.start, x.number, target(out)) on Grid::each(walk.count))
        }
    }

    #[inline(never)]
    fn compare<T: Element>(
        &self,
        how: Comparison,
        inputs: [Input<'_, T>; 2],
        out: Output<'_, bool>,
    ) -> Result<()> {
        let [a, b] = inputs.map(Source::of);
        let walk = Walk::new(out.layout.shape(), [a.layout, b.layout, None, None]);
        // SAFETY: see the module.
        unsafe {
            launch!(self, compare::<T>(how as u32, walk, a.start, a.number, b.start, b.number, target(out))
                on Grid::each(walk.count))
        }
    }

    #[inline(never)]
    fn select<T: Element>(
        &self,
        mask: Input<'_, bool>,
        inputs: [Input<'_, T>; 2],
        out: Output<'_, T>,
    ) -> Result<()> {
        let (mask, [a, b]) = (Source::of(mask), inputs.map(Source::of));
        let walk = Walk::new(
            out.layout.shape(),
            [mask.layout, a.layout, b.layout, Some(out.layout)],
        );
        // SAFETY: see the module.
        unsafe {
            launch!(self, select::<T>(walk, mask.start, mask.number, a.start, a.number, b.start, b.number, target(out))
                on Grid::each(walk.count))
        }
    }

    fn fold<T: Number>(&self, how: Reduce, x: &Array<'_, T>) -> Result<T> {
        self.fold_all(how, x, None)
    }

    fn reduce<T: Number>(
        &self,
        how: Reduce,
        x: &Array<'_, T>,
        dims: [usize; 3],
        out: Output<'_, T>,
    ) -> Result<()> {
        self.reduce_axis(how, x, dims, out)
    }

    #[inline(never)]
    fn arg_reduce<T: Number>(
        &self,
        how: Extreme,
        x: &Array<'_, T>,
        [outer, len, inner]: [usize; 3],
        out: Output<'_, u32>,
    ) -> Result<()> {
        let team = reduce::team_size(len, inner);
        // SAFETY: see the module.
        unsafe {
            launch!(self, arg_reduce::<T>(how as u32, outer, len, inner, team, start(x), target(out))
                on Grid::teams(outer * inner, team))
        }
    }

    fn dot<T: Float>(&self, a: &Array<'_, T>, b: &Array<'_, T>) -> Result<T> {
        self.fold_all(Reduce::Sum, a, Some(b))
    }

    fn matmul<T: Float>(
        &self,
        site: &Site<'_>,
        product: Product<'_, T>,
        out: Output<'_, T>,
    ) -> Result<()> {
        self.multiply(site, product, out)
    }

    #[inline(never)]
    fn softmax<T: Float>(&self, x: &Array<'_, T>, log: bool, out: Output<'_, T>) -> Result<()> {
        let cols = x.shape()[x.ndim() - 1];
        let (rows, team) = (x.len() / cols.max(1), Grid::team_size(cols));
        // SAFETY: see the module.
        unsafe {
            launch!(self, softmax::<T>(rows, cols, team, log, start(x), target(out)) on Grid::teams(rows, team))
        }
    }

    #[inline(never)]
    fn cross_entropy<T: Float>(
        &self,
        logits: &Array<'_, T>,
        labels: &Array<'_, u32>,
        losses: Output<'_, T>,
        grad: Option<(T, Output<'_, T>)>,
    ) -> Result<()> {
        let (rows, cols) = (labels.len(), logits.shape()[logits.ndim() - 1]);
        let (team, logits, labels) = (Grid::team_size(cols), start(logits), start(labels));
        // SAFETY: see the module. The kernel checks each label.
        self.0.checking(|fault| unsafe {
            let (scale, grad) = grad.map_or((T::ZERO, Address::NULL), |(scale, out)| (scale, target(out)));
            launch!(self, cross_entropy::<T>(rows, cols, team, logits, labels, target(losses), scale, grad, fault)
                on Grid::teams(rows, team))
        })
    }

    #[inline(never)]
    fn gather<T: Element>(
        &self,
        x: &Array<'_, T>,
        [outer, len, inner]: [usize; 3],
        indices: &Array<'_, u32>,
        out: Output<'_, T>,
    ) -> Result<()> {
        let (picks, grid) = (indices.len(), Grid::each(out.layout.shape().size()));
        // SAFETY: see the module. The kernel checks each index.
        self.0.checking(|fault| unsafe {
            launch!(self, gather::<T>(outer, len, inner, picks, start(indices), start(x), target(out), fault) on grid)
        })
    }

    #[inline(never)]
    fn scatter_add<T: Number>(
        &self,
        x: &Array<'_, T>,
        [outer, len, inner]: [usize; 3],
        indices: &Array<'_, u32>,
        out: Output<'_, T>,
    ) -> Result<()> {
        // Each share reads every index, so more of them would cost more than they gain.
        const MOST_SHARES: usize = 64;
        let picks = indices.len();
        let shares = len.min(picks).min(MOST_SHARES).next_power_of_two();
        let (grid, shares) = (
            Grid::each(x.len().min(outer * inner) * shares),
            shares as u32,
        );
        // SAFETY: see the module. The kernel checks each index.
        self.0.checking(|fault| unsafe {
            launch!(self, scatter_add::<T>(outer, len, inner, picks, shares, start(indices), start(x), target(out), fault)
                on grid)
        })
    }

    #[inline(never)]
    fn adam<T: Float>(
        &self,
        step: &AdamStep,
        grad: &Array<'_, T>,
        [param, m, v]: [Output<'_, T>; 3],
    ) -> Result<()> {
        let (count, constants) = (grad.len(), step.constants(T::DTYPE).map(T::from_f64));
        // SAFETY: see the module.
        unsafe {
            launch!(self, adam::<T>(count, constants, start(grad), target(param), target(m), target(v))
                on Grid::each(count))
        }
    }

    #[inline(never)]
    fn sgd<T: Float>(
        &self,
        step: &SgdStep,
        grad: &Array<'_, T>,
        param: Output<'_, T>,
        velocity: Option<Output<'_, T>>,
    ) -> Result<()> {
        let (count, constants) = (grad.len(), step.constants(T::DTYPE).map(T::from_f64));
        // SAFETY: see the module.
        unsafe {
            let velocity = velocity.map_or(Address::NULL, |out| target(out));
            launch!(self, sgd::<T>(count, constants, start(grad), target(param), velocity) on Grid::each(count))
        }
    }
}

impl Cuda {
    /// # Safety
    /// Once the queued work is done, a `T` of this device lies at `address`.
    unsafe fn value_at<T: Element>(&self, address: Address) -> Result<T> {
        let mut value = [MaybeUninit::uninit()];
        // SAFETY: the caller vouches for the address, and a read that succeeds fills its output.
        unsafe {
            self.0
                .read(address, &mut value)
                .map(|()| value[0].assume_init())
        }
    }
}
