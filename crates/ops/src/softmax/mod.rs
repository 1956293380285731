//! Softmax and cross-entropy over the rows of a matrix.
#![allow(unsafe_code)]

mod columns;

use std::error::Error;
use std::fmt::{self, Display};
use std::mem::MaybeUninit;

pub use columns::softmax_columns;

use crate::formula::flush;
use crate::operand::assume_init;
use crate::reduce::fold::{Max, Sum, fold_chunks, fold_slice};
use crate::simd::{FloatScalar, FloatSimd, Scalar, Vector, enter, for_each_chunk};
use crate::{Float, Real};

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

/// What [`softmax_kernel`] makes of each row.
pub(crate) enum RowPass<'a, T> {
    Softmax,
    LogSoftmax,
    /// The loss, and the gradient times `scale`.
    CrossEntropy {
        labels: &'a [u32],
        losses: &'a mut [MaybeUninit<T>],
        scale: T,
    },
}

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
    (T::float_kernels().softmax)(x, columns, RowPass::Softmax, Some(out));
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
    (T::float_kernels().softmax)(x, columns, RowPass::LogSoftmax, Some(out));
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
    let (scale, out) = grad
        .as_mut()
        .map(|(scale, out)| (*scale, &mut **out))
        .unzip();
    let pass = RowPass::CrossEntropy {
        labels,
        losses,
        scale: scale.unwrap_or_default(),
    };
    (T::float_kernels().softmax)(logits, columns, pass, out);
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
fn exponentiate<S: FloatSimd>(
    cpu: S,
    row: &[S::Scalar],
    out: Option<&mut [MaybeUninit<S::Scalar>]>,
) -> [Vector<S>; 2] {
    let mut out = out.map(|out| &mut out[..row.len()]);
    let max = fold_slice::<S, Max>(cpu, row);
    let lowest = Vector::splat(cpu, S::Scalar::LOWEST);
    let sum = fold_chunks::<S, Sum>(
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

/// Replaces each of `exps` by `finish` of its share of their `sum`.
#[inline(always)]
fn normalise<S: FloatSimd>(
    exps: &mut [S::Scalar],
    sum: Vector<S>,
    finish: impl Fn(Vector<S>) -> Vector<S>,
) {
    let (zero, scale) = (sum.constant(0.0), sum.constant(1.0) / sum);
    for_each_chunk::<S>(
        exps.len(),
        #[inline(always)]
        |at| {
            let part = &mut exps[at];
            finish(zero.read(part) * scale).write(part);
        },
    );
}

/// `out` is filled if it is given.
pub(crate) fn softmax_kernel<S: FloatSimd>(
    x: &[S::Scalar],
    columns: usize,
    pass: RowPass<'_, S::Scalar>,
    out: Option<&mut [MaybeUninit<S::Scalar>]>,
) {
    let out_len = out.as_ref().map_or(x.len(), |out| out.len());
    let (cpu, rows) = (S::new(), count_rows(x.len(), columns, out_len));
    if let RowPass::CrossEntropy { labels, losses, .. } = &pass {
        assert!(
            labels.len() == rows && losses.len() == rows,
            "cross_entropy: {} labels and {} losses for {rows} rows",
            labels.len(),
            losses.len()
        );
    }
    let shape = [rows, columns];
    if const { !S::UNROLLED } {
        return enter!(S, cpu, each_row(cpu, x, shape, pass, out));
    }
    // A copy for each pass spares short rows the branches between them.
    match (pass, out) {
        (RowPass::Softmax, Some(out)) => {
            enter!(S, cpu, each_row(cpu, x, shape, RowPass::Softmax, Some(out)))
        }
        (RowPass::LogSoftmax, Some(out)) => enter!(
            S,
            cpu,
            each_row(cpu, x, shape, RowPass::LogSoftmax, Some(out))
        ),
        (
            RowPass::CrossEntropy {
                labels,
                losses,
                scale,
            },
            out,
        ) => enter!(S, cpu, {
            let pass = RowPass::CrossEntropy {
                labels,
                losses,
                scale,
            };
            match out {
                Some(out) => each_row(cpu, x, shape, pass, Some(out)),
                None => each_row(cpu, x, shape, pass, None),
            }
        }),
        (_, None) => (),
    }
}

#[inline(always)]
fn each_row<S: FloatSimd>(
    cpu: S,
    x: &[S::Scalar],
    [rows, columns]: [usize; 2],
    mut pass: RowPass<'_, S::Scalar>,
    mut out: Option<&mut [MaybeUninit<S::Scalar>]>,
) {
    for row in 0..rows {
        let x = &x[row * columns..][..columns];
        let out = out.as_mut().map(|out| &mut out[row * columns..][..columns]);
        let (mut exps, logs) = match pass {
            RowPass::LogSoftmax => (None, out),
            _ => (out, None),
        };
        let [max, sum] = exponentiate(cpu, x, exps.as_deref_mut());
        // SAFETY: `exponentiate` has initialised as many elements as the row has, which is all.
        let exps = exps.map_or(&mut [][..], |exps| unsafe { assume_init(exps) });
        match pass {
            RowPass::Softmax => {
                normalise(
                    exps,
                    sum,
                    #[inline(always)]
                    |p| p,
                );
                continue;
            }
            RowPass::CrossEntropy { scale, .. } if !exps.is_empty() => {
                let factor = Vector::splat(cpu, scale);
                let floor = factor.constant(S::Scalar::TINY.sqrt());
                normalise(
                    exps,
                    sum,
                    #[inline(always)]
                    |p| flush(p, floor) * factor,
                );
            }
            _ => (),
        }
        let log_sum = sum.ln();
        if let RowPass::CrossEntropy {
            labels,
            losses,
            scale,
        } = &mut pass
        {
            let label = labels[row] as usize;
            if let Some(chosen) = exps.get_mut(label) {
                *chosen = *chosen - *scale;
            }
            losses[row].write(log_sum.first() - (x[label] - max.first()));
        } else if let Some(out) = logs {
            for_each_chunk::<S>(
                columns,
                #[inline(always)]
                |at| {
                    (max.read(&x[at.clone()]) - max - log_sum).init(&mut out[at]);
                },
            );
        }
    }
}
