//! Softmax and cross-entropy over the rows of a matrix.
#![allow(unsafe_code)]

use std::error::Error;
use std::fmt::{self, Display};
use std::mem::MaybeUninit;

use crate::formula::flush;
use crate::operand::assume_init;
use crate::reduce::fold::{Max, Sum, fold_chunks, fold_slice};
use crate::simd::{FloatBackend, FloatScalar, Scalar, Vector, for_each_chunk};
use crate::{Element, Float, Real};

/// A label that is not the index of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadLabel {
    /// The first row with such a label.
    pub row: usize,
    /// That label.
    pub label: u32,
}

impl Display for BadLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "label {} in row {} is not below the number of classes",
            self.label, self.row
        )
    }
}

impl Error for BadLabel {}

/// A scale, and where the scaled gradient goes.
pub(crate) type Gradient<'a, T> = Option<(T, &'a mut [MaybeUninit<T>])>;

/// The softmax of each row of `columns` values.
///
/// As in PyTorch, a row that holds NaN or +∞, or only -∞, becomes NaN.
///
/// # Panics
/// If the lengths differ or are not whole rows.
#[inline]
pub fn softmax<'o, T: Float>(
    x: &[T],
    columns: usize,
    out: &'o mut [MaybeUninit<T>],
) -> &'o mut [T] {
    (T::float_kernels().softmax)(x, columns, out);
    // SAFETY: the kernel has written every element, or panicked.
    unsafe { assume_init(out) }
}

/// The logarithm of [`softmax`], which stays finite where that rounds to 0.
///
/// # Panics
/// If the lengths differ or are not whole rows.
#[inline]
pub fn log_softmax<'o, T: Float>(
    x: &[T],
    columns: usize,
    out: &'o mut [MaybeUninit<T>],
) -> &'o mut [T] {
    (T::float_kernels().log_softmax)(x, columns, out);
    // SAFETY: the kernel has written every element, or panicked.
    unsafe { assume_init(out) }
}

/// Writes each row's loss, `-log_softmax(row)[label]`. Given `grad = (scale, out)`, it also
/// writes `scale * (softmax - one-hot)` to `out`. It returns both outputs.
///
/// In the gradient, a probability below 1e-19 (1e-154 in `f64`) counts as zero, so that a
/// confident model sends no denormal numbers through its backward pass.
///
/// # Errors
/// If a label is not below `columns`. Nothing is written then.
///
/// # Panics
/// If the lengths do not fit `labels.len()` rows.
#[inline]
pub fn cross_entropy<'l, 'g, T: Float>(
    logits: &[T],
    columns: usize,
    labels: &[u32],
    losses: &'l mut [MaybeUninit<T>],
    mut grad: Option<(T, &'g mut [MaybeUninit<T>])>,
) -> Result<(&'l mut [T], Option<&'g mut [T]>), BadLabel> {
    check_labels(labels, columns)?;
    let lent = grad.as_mut().map(|(scale, out)| (*scale, &mut **out));
    (T::float_kernels().cross_entropy)(logits, columns, labels, losses, lent);
    // SAFETY: the kernel has written every element of both, or panicked.
    unsafe { Ok((assume_init(losses), grad.map(|(_, out)| assume_init(out)))) }
}

fn check_labels(labels: &[u32], columns: usize) -> Result<(), BadLabel> {
    match labels.iter().position(|&label| label as usize >= columns) {
        Some(row) => Err(BadLabel {
            row,
            label: labels[row],
        }),
        None => Ok(()),
    }
}

fn count_rows(input: usize, columns: usize, output: usize) -> usize {
    let rows = input.checked_div(columns).unwrap_or(0);
    assert!(
        rows * columns == input && input == output,
        "softmax: {input} inputs and {output} outputs are not the same rows of {columns}"
    );
    rows
}

/// The row's maximum and the sum of `exp(x - maximum)`, each in every lane. Initialises `out`,
/// if given, with those exponentials.
#[inline(always)]
fn exponentiate<B: FloatBackend>(
    cpu: B,
    row: &[B::Scalar],
    mut out: Option<&mut [MaybeUninit<B::Scalar>]>,
) -> [Vector<B>; 2] {
    let max = fold_slice::<B, Max>(cpu, row);
    let lowest = Vector::splat(cpu, B::Scalar::LOWEST);
    let sum = fold_chunks::<B, Sum>(
        cpu,
        row.len(),
        #[inline(always)]
        |at| {
            let exp = (lowest.read(&row[at.clone()]) - max).exp();
            if let Some(out) = &mut out {
                exp.init(&mut out[at]);
            }
            exp
        },
    );
    [max, sum]
}

/// Fills `out` with `finish` of the row's softmax, and returns what [`exponentiate`] does.
#[inline(always)]
fn softmax_row<'a, B: FloatBackend>(
    cpu: B,
    row: &[B::Scalar],
    out: &'a mut [MaybeUninit<B::Scalar>],
    finish: impl Fn(Vector<B>) -> Vector<B>,
) -> ([Vector<B>; 2], &'a mut [B::Scalar]) {
    let out = &mut out[..row.len()];
    let [max, sum] = exponentiate(cpu, row, Some(out));
    // SAFETY: `exponentiate` has initialised the first `row.len()` elements, which is all.
    let out = unsafe { assume_init(out) };
    let (zero, scale) = (Vector::zero(cpu), sum.constant(1.0) / sum);
    for_each_chunk::<B>(
        out.len(),
        #[inline(always)]
        |at| {
            let out = &mut out[at];
            finish(zero.read(out) * scale).write(out);
        },
    );
    ([max, sum], out)
}

pub(crate) fn softmax_kernel<B: FloatBackend>(
    x: &[B::Scalar],
    columns: usize,
    out: &mut [MaybeUninit<B::Scalar>],
) {
    let (cpu, rows) = (B::new(), count_rows(x.len(), columns, out.len()));
    cpu.enter(
        #[inline(always)]
        move || {
            for row in 0..rows {
                let at = row * columns..(row + 1) * columns;
                softmax_row(cpu, &x[at.clone()], &mut out[at], |p| p);
            }
        },
    );
}

pub(crate) fn log_softmax_kernel<B: FloatBackend>(
    x: &[B::Scalar],
    columns: usize,
    out: &mut [MaybeUninit<B::Scalar>],
) {
    let (cpu, rows) = (B::new(), count_rows(x.len(), columns, out.len()));
    cpu.enter(
        #[inline(always)]
        move || {
            for row in 0..rows {
                let at = row * columns..(row + 1) * columns;
                let (x, out) = (&x[at.clone()], &mut out[at]);
                let [max, sum] = exponentiate(cpu, x, None);
                let log_sum = sum.ln();
                for_each_chunk::<B>(
                    columns,
                    #[inline(always)]
                    |at| {
                        (max.read(&x[at.clone()]) - max - log_sum).init(&mut out[at]);
                    },
                );
            }
        },
    );
}

pub(crate) fn cross_entropy_kernel<B: FloatBackend>(
    logits: &[B::Scalar],
    columns: usize,
    labels: &[u32],
    losses: &mut [MaybeUninit<B::Scalar>],
    mut grad: Gradient<'_, B::Scalar>,
) {
    let grad_len = grad.as_ref().map_or(logits.len(), |(_, out)| out.len());
    let (cpu, rows) = (B::new(), count_rows(logits.len(), columns, grad_len));
    assert!(
        labels.len() == rows && losses.len() == rows,
        "cross_entropy: {} labels and {} losses for {rows} rows",
        labels.len(),
        losses.len()
    );
    cpu.enter(
        #[inline(always)]
        move || {
            let floor = Vector::splat(cpu, B::Scalar::from_f64(B::Scalar::TINY.sqrt()));
            for (row, (&label, loss)) in labels.iter().zip(losses).enumerate() {
                let at = row * columns..(row + 1) * columns;
                let (x, label) = (&logits[at.clone()], label as usize);
                let [max, sum] = if let Some((scale, out)) = &mut grad {
                    let factor = Vector::splat(cpu, *scale);
                    let (totals, out) = softmax_row(
                        cpu,
                        x,
                        &mut out[at],
                        #[inline(always)]
                        |p| flush(p, floor) * factor,
                    );
                    out[label] = out[label] - *scale;
                    totals
                } else {
                    exponentiate(cpu, x, None)
                };
                loss.write(sum.ln().first() - (x[label] - max.first()));
            }
        },
    );
}
