//! Reductions along one axis.

mod arg;
mod columns;
pub(crate) mod fold;
pub(crate) mod integer;
mod mean;

use std::mem::MaybeUninit;

pub(crate) use arg::arg_reduce_kernel;
use columns::ColumnFold;
use fold::{FoldOp, Max, Min, Sum, fold_chunks, fold_row, fold_short_rows, fold_slice};

use crate::operand::assume_init;
use crate::share::share_slices;
use crate::simd::{FloatSimd, Simd, Vector, enter};
use crate::{Element, Float, Number, Team};

/// How [`reduce`] combines values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduce {
    /// The sum, taken pairwise, so that its error grows with the logarithm of the length.
    Sum,
    /// The largest value, or NaN if there is one.
    Max,
    /// The smallest value, or NaN if there is one.
    Min,
    /// The sum over the length, for floats only. Equal values give exactly that value.
    Mean,
}

/// Which value [`arg_reduce`] looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extreme {
    /// The largest.
    Max,
    /// The smallest.
    Min,
}

/// Reduces the middle axis of `x`, whose shape is `[outer, len, inner]`, into `out`, whose
/// shape is `[outer, inner]`. The sum of no values is 0, and their mean NaN.
///
/// # Panics
/// If a length does not fit `dims`, or an extreme of no values or a mean of integers is asked for.
#[inline]
#[allow(unsafe_code)]
pub fn reduce<'o, T: Number>(
    op: Reduce,
    x: &[T],
    dims: [usize; 3],
    out: &'o mut [MaybeUninit<T>],
) -> &'o mut [T] {
    share_reduce(op, x, dims, out);
    // SAFETY: the parts cover the output, and the kernel has written each whole, or panicked.
    unsafe { assume_init(out) }
}

#[inline]
fn share_reduce<T: Number>(op: Reduce, x: &[T], dims: [usize; 3], out: &mut [MaybeUninit<T>]) {
    let (kernel, [outer, len, inner]) = (T::number_kernels().reduce, dims);
    let cost = x.len() / 8;
    if !Team::suits(cost) || outer == 1 {
        return kernel(op, x, dims, out);
    }
    check_dims(x.len(), dims, out.len());
    share_slices(cost, inner, [out], &|results, [out]| {
        let x = &x[results.start * len..results.end * len];
        kernel(op, x, [results.len() / inner, len, inner], out);
    });
}

/// [`reduce`] down the columns of a matrix whose `rows` begin `stride` apart, and are as long as `out`.
///
/// # Panics
/// If `x` does not end with the last row, rows overlap or are empty, or a mean is asked for.
#[inline]
#[allow(unsafe_code)]
pub fn reduce_spaced_rows<'o, T: Number>(
    op: Reduce,
    x: &[T],
    [rows, stride]: [usize; 2],
    out: &'o mut [MaybeUninit<T>],
) -> &'o mut [T] {
    let last_row = rows
        .checked_sub(1)
        .and_then(|last| last.checked_mul(stride));
    let fits = last_row.is_some() && last_row == x.len().checked_sub(out.len());
    assert!(
        fits && (1..=stride).contains(&out.len()) && op != Reduce::Mean,
        "reduce: no {op:?} of {rows} rows, {stride} apart, makes {} outputs of {} inputs",
        out.len(),
        x.len()
    );
    (T::number_kernels().reduce_spaced_rows)(op, x, [rows, stride], out);
    // SAFETY: the kernel has written every element, or panicked.
    unsafe { assume_init(out) }
}

/// [`reduce`] of all of `x`.
#[inline]
#[allow(unsafe_code)]
pub fn reduce_all<T: Number>(op: Reduce, x: &[T]) -> T {
    let mut out = [MaybeUninit::uninit()];
    (T::number_kernels().reduce)(op, x, [1, x.len(), 1], &mut out);
    // SAFETY: the kernel has written the element, or panicked.
    unsafe { out[0].assume_init() }
}

/// Like [`reduce`], but gives the index of the first extreme, or of the first NaN if any.
///
/// # Panics
/// As [`reduce`] does, and if an index might not fit `u32`.
#[inline]
#[allow(unsafe_code)]
pub fn arg_reduce<'o, T: Number>(
    op: Extreme,
    x: &[T],
    dims: [usize; 3],
    out: &'o mut [MaybeUninit<u32>],
) -> &'o mut [u32] {
    (T::number_kernels().arg_reduce)(op, x, dims, out);
    // SAFETY: the kernel has written every element, or panicked.
    unsafe { assume_init(out) }
}

/// The sum of the products, taken pairwise.
///
/// # Panics
/// If the lengths differ.
#[inline]
pub fn dot<T: Float>(a: &[T], b: &[T]) -> T {
    (T::float_kernels().dot)(a, b)
}

fn check_dims(input: usize, dims @ [outer, len, inner]: [usize; 3], output: usize) {
    assert!(
        outer.checked_mul(inner) == Some(output) && output.checked_mul(len) == Some(input),
        "reduce: {input} inputs and {output} outputs do not fit the shape {dims:?}"
    );
}

/// Checks the lengths. If there are no values, it fills `out` and says so.
fn fill_if_empty<T: Element>(
    op: Reduce,
    x: &[T],
    dims: [usize; 3],
    out: &mut [MaybeUninit<T>],
) -> bool {
    check_dims(x.len(), dims, out.len());
    if x.is_empty() {
        assert!(
            op == Reduce::Sum || out.is_empty(),
            "reduce: {op:?} of no values"
        );
        out.fill(MaybeUninit::new(T::ZERO));
    }
    x.is_empty()
}

pub(crate) fn reduce_kernel<S: FloatSimd>(
    op: Reduce,
    x: &[S::Scalar],
    dims: [usize; 3],
    out: &mut [MaybeUninit<S::Scalar>],
) {
    if op == Reduce::Mean {
        return mean::mean(x, dims, out);
    }
    if fill_if_empty(op, x, dims, out) {
        return;
    }
    match op {
        Reduce::Sum | Reduce::Mean => fold_axis::<S, Sum>(x, dims, out),
        Reduce::Max => fold_axis::<S, Max>(x, dims, out),
        Reduce::Min => fold_axis::<S, Min>(x, dims, out),
    }
}

pub(crate) fn spaced_rows_kernel<S: Simd>(
    op: Reduce,
    x: &[S::Scalar],
    rows: [usize; 2],
    out: &mut [MaybeUninit<S::Scalar>],
) {
    let fold = match op {
        Reduce::Sum | Reduce::Mean => ColumnFold::of::<S, Sum>(),
        Reduce::Max => ColumnFold::of::<S, Max>(),
        Reduce::Min => ColumnFold::of::<S, Min>(),
    };
    fold.run_spaced(x, rows, out);
}

fn fold_axis<S: Simd, F: FoldOp>(
    x: &[S::Scalar],
    dims @ [_, len, inner]: [usize; 3],
    out: &mut [MaybeUninit<S::Scalar>],
) {
    let cpu = S::new();
    if inner > 1 {
        ColumnFold::of::<S, F>().run(x, dims, out);
        return;
    }
    let done = fold_short_rows::<S, F>(cpu, x, len, out);
    let (x, out) = (&x[done * len..], &mut out[done..]);
    if const { S::UNROLLED } {
        enter!(S, cpu, {
            for (row, out) in out.iter_mut().enumerate() {
                out.write(fold_slice::<S, F>(cpu, &x[row * len..][..len]).first());
            }
        });
    } else {
        for (row, out) in out.iter_mut().enumerate() {
            out.write(fold_row::<S, F>(cpu, &x[row * len..][..len]));
        }
    }
}

pub(crate) fn dot_kernel<S: FloatSimd>(a: &[S::Scalar], b: &[S::Scalar]) -> S::Scalar {
    let cpu = S::new();
    enter!(S, cpu, {
        assert_eq!(a.len(), b.len(), "dot: the lengths differ");
        let zero = Vector::zero(cpu);
        fold_chunks::<S, Sum>(
            cpu,
            a.len(),
            #[inline(always)]
            |at| zero.read(&a[at.clone()]) * zero.read(&b[at]),
        )
        .first()
    })
}
