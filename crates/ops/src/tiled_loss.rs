//! Cross-entropy over logits that come a tile at a time: every row, and some of the classes.
//!
//! [`LossTile::fold`] adds each tile to its rows' running totals, as an online softmax does.
//! [`LossRule::terms`] turns the totals into each row's loss and the factors of its gradient, and
//! [`LossTile::gradient`] applies those to a tile.

use std::mem::MaybeUninit;

use crate::formula::flush;
use crate::image::zeroed;
use crate::kernels::kernel_table;
use crate::reduce::fold::{Max, Sum, fold_chunks, fold_slice};
use crate::simd::{FloatScalar, FloatSimd, Scalar, Vector, enter, for_each_chunk};
use crate::softmax::BadLabel;
use crate::threads::take;
use crate::{Element, Float, Real, Team};

/// The columns of a row's running totals. `Total` in `tiled_loss.cu` is its twin.
#[derive(Clone, Copy, Debug)]
pub enum LossTotal {
    /// The largest logit.
    Largest,
    /// The sum of `exp(logit - largest)`.
    Sum,
    /// The label's logit.
    Chosen,
    /// The sum of `class weight * (largest - logit)`, under label smoothing.
    Spread,
    /// The sum of the class weights.
    Mass,
    /// What the latest tile's new largest logit has multiplied the earlier exponentials by.
    Decay,
}

/// The columns of a row's terms. `Term` in `tiled_loss.cu` is its twin. All are 0 for an ignored row.
///
/// The gradient of a logit is `softmax * exp(logit - largest) - uniform * class weight`, less
/// `label` at the row's label.
#[derive(Clone, Copy, Debug)]
pub enum LossTerm {
    /// The row's weighted loss.
    Loss,
    /// What the row adds to the divisor of the mean.
    Weight,
    /// The largest logit.
    Largest,
    /// The factor of the exponentials in the gradient.
    Softmax,
    /// The target's share at the label.
    Label,
    /// The target's share at every class, before that class's weight.
    Uniform,
}

/// How many totals a row has, and how many terms.
pub const LOSS_COLUMNS: usize = 6;

kernel_table! {
    struct TileKernels<T, S> {
        fold: fn(Row<'_, T>, &mut [T; LOSS_COLUMNS]) = fold_kernel::<S>,
        gradient: fn(Row<'_, T>, T, [T; 3]) = gradient_kernel::<S>,
    }
}

/// The labels, and how they make a target for each row.
#[derive(Clone, Copy, Debug)]
pub struct LossRule<'a, T> {
    /// One for each row.
    pub labels: &'a [u32],
    /// The number of classes in all tiles.
    pub classes: usize,
    /// One for each class, or 1 for all.
    pub class_weights: Option<&'a [T]>,
    /// The label of rows that do not count.
    pub ignored: Option<u32>,
    /// The share of the target that is spread over all classes.
    pub smoothing: f64,
}

impl<T: Float> LossRule<'_, T> {
    /// Writes the [terms](LossTerm) of each row, from its [totals](LossTotal) over all tiles.
    ///
    /// # Errors
    /// If a label is neither a class nor ignored.
    ///
    /// # Panics
    /// If a length does not fit the labels.
    pub fn terms<'o>(
        &self,
        totals: &[T],
        out: &'o mut [MaybeUninit<T>],
    ) -> Result<&'o mut [T], BadLabel> {
        assert!(totals.len() == self.labels.len() * LOSS_COLUMNS && out.len() == totals.len());
        let (out, totals) = (zeroed(out), totals.as_chunks::<LOSS_COLUMNS>().0);
        let uniform = self.smoothing / self.classes as f64;
        for (row, terms) in out.as_chunks_mut().0.iter_mut().enumerate() {
            let label = self.labels[row];
            if Some(label) == self.ignored {
                continue;
            } else if label as usize >= self.classes {
                return Err(BadLabel { row, label });
            }
            let [largest, sum, chosen, spread, mass, _] = totals[row].map(T::to_f64);
            let weight = (self.class_weights).map_or(1.0, |all| all[label as usize].to_f64());
            let (at_label, log_sum) = ((1.0 - self.smoothing) * weight, sum.ln());
            let loss =
                at_label * (log_sum - (chosen - largest)) + uniform * (mass * log_sum + spread);
            let softmax = (at_label + uniform * mass) / sum;
            *terms = [loss, weight, largest, softmax, at_label, uniform].map(T::from_f64);
        }
        Ok(out)
    }
}

/// The logits of every row, for the classes from `first` on.
#[derive(Debug)]
pub struct LossTile<'a, T> {
    /// In row-major order, and not empty.
    pub logits: &'a mut [T],
    /// The class of the first column.
    pub first: usize,
    /// What the logits are compared with.
    pub rule: LossRule<'a, T>,
}

/// One row of a tile.
struct Row<'a, T> {
    logits: &'a mut [T],
    /// The label's column, if this tile has it.
    label: Option<usize>,
    class_weights: Option<&'a [T]>,
    is_smoothed: bool,
}

impl<T: Float> LossTile<'_, T> {
    /// Adds the tile to `totals`, which the tile of class 0 starts afresh, and replaces each logit
    /// by `exp(logit - largest)`. One below 1e-19 (1e-154 in `f64`) becomes 0.
    ///
    /// # Panics
    /// If a length does not fit the labels.
    pub fn fold(self, totals: &mut [T]) {
        let (kernel, is_first) = (TileKernels::active().fold, self.first == 0);
        let columns = self.logits.len() / self.rule.labels.len();
        let mass = T::from_f64(
            self.class_weights(columns)
                .map_or(columns as f64, |weights| {
                    weights.iter().map(|weight| weight.to_f64()).sum()
                }),
        );
        self.each_row(totals.as_chunks_mut().0, &|_, row, totals| {
            if is_first {
                *totals = [T::ZERO; LOSS_COLUMNS];
                totals[LossTotal::Largest as usize] = T::from_f64(f64::NEG_INFINITY);
            }
            kernel(row, totals);
            totals[LossTotal::Mass as usize] = totals[LossTotal::Mass as usize] + mass;
        });
    }

    /// Replaces each logit by `scale` times the gradient of its row's loss.
    ///
    /// # Panics
    /// If a length does not fit the labels.
    pub fn gradient(self, terms: &[T], scale: T) {
        let (kernel, terms) = (TileKernels::active().gradient, terms.as_chunks().0);
        let rows = self.rule.labels.len();
        // A vector of nothing takes no memory.
        self.each_row(&mut vec![(); rows], &|at, row, ()| {
            let [_, _, largest, factors @ ..]: [T; LOSS_COLUMNS] = terms[at];
            if factors == [T::ZERO; 3] {
                return row.logits.fill(T::ZERO);
            }
            kernel(row, largest, factors.map(|factor| factor * scale));
        });
    }

    fn class_weights(&self, columns: usize) -> Option<&[T]> {
        (self.rule.class_weights).map(|all| &all[self.first..][..columns])
    }

    /// Shares the rows among threads. `work` gets each one's number, and its item of `states`.
    fn each_row<U: Send>(
        self,
        mut states: &mut [U],
        work: &(dyn Fn(usize, Row<'_, T>, &mut U) + Sync),
    ) {
        let Self {
            mut logits,
            first,
            rule,
        } = self;
        let (rows, columns) = (rule.labels.len(), logits.len() / rule.labels.len());
        assert!(logits.len() == rows * columns && states.len() == rows);
        let class_weights = rule.class_weights.map(|all| &all[first..][..columns]);
        // An exponential takes about a nanosecond.
        let team = Team::gather::<u8>(logits.len(), 0);
        let parts = team.ranges(rows, 1).map(|part| {
            let logits = take(&mut logits, part.len() * columns);
            (logits, take(&mut states, part.len()), part)
        });
        team.for_each(parts, |(logits, states, part)| {
            for ((logits, state), at) in logits.chunks_exact_mut(columns).zip(states).zip(part) {
                let label = (rule.labels[at] as usize).checked_sub(first);
                let row = Row {
                    logits,
                    label: label.filter(|&column| column < columns),
                    class_weights,
                    is_smoothed: rule.smoothing > 0.0,
                };
                work(at, row, state);
            }
        });
    }
}

fn fold_kernel<S: FloatSimd>(row: Row<'_, S::Scalar>, totals: &mut [S::Scalar; LOSS_COLUMNS]) {
    let (cpu, logits) = (S::new(), row.logits);
    let [largest, sum, chosen, spread, mass, decay] = totals;
    if let Some(label) = row.label {
        *chosen = logits[label];
    }
    enter!(S, cpu, {
        let (zero, before) = (Vector::zero(cpu), *largest);
        let lowest = Vector::splat(cpu, S::Scalar::LOWEST);
        *largest = before.larger(fold_slice::<S, Max>(cpu, logits).first());
        // A mask may have hidden every class so far.
        let shift = match *largest == S::Scalar::LOWEST {
            true => zero,
            false => Vector::splat(cpu, *largest),
        };
        if row.is_smoothed {
            if *mass != S::Scalar::ZERO {
                *spread = *spread + *mass * (shift.first() - before);
            }
            let more = fold_chunks::<S, Sum>(
                cpu,
                logits.len(),
                #[inline(always)]
                |at| {
                    let below = shift - shift.read(&logits[at.clone()]);
                    match row.class_weights {
                        Some(weights) => below * zero.read(&weights[at]),
                        None => below,
                    }
                },
            );
            *spread = *spread + more.first();
        }
        // Tiny values would send denormal numbers through the products.
        let floor = zero.constant(S::Scalar::TINY.sqrt());
        let more = fold_chunks::<S, Sum>(
            cpu,
            logits.len(),
            #[inline(always)]
            |at| {
                let exp = flush((lowest.read(&logits[at.clone()]) - shift).exp(), floor);
                exp.write(&mut logits[at]);
                exp
            },
        );
        *decay = flush((Vector::splat(cpu, before) - shift).exp(), floor).first();
        *sum = *sum * *decay + more.first();
    });
}

fn gradient_kernel<S: FloatSimd>(
    row: Row<'_, S::Scalar>,
    largest: S::Scalar,
    [softmax, at_label, uniform]: [S::Scalar; 3],
) {
    let (cpu, logits) = (S::new(), row.logits);
    enter!(S, cpu, {
        let (largest, softmax) = (Vector::splat(cpu, largest), Vector::splat(cpu, softmax));
        let uniform = Vector::splat(cpu, uniform);
        let floor = largest.constant(S::Scalar::TINY.sqrt());
        for_each_chunk::<S>(
            logits.len(),
            #[inline(always)]
            |at| {
                let target = match row.class_weights {
                    Some(weights) => uniform * floor.read(&weights[at.clone()]),
                    None => uniform,
                };
                let exp = (largest.read(&logits[at.clone()]) - largest).exp();
                (flush(exp, floor) * softmax - target).write(&mut logits[at]);
            },
        );
        if let Some(label) = row.label {
            logits[label] = logits[label] - at_label;
        }
    });
}
