//! Softmax down the columns of matrices, with a column in each lane.

use std::mem::MaybeUninit;

use crate::kernels::kernel_table;
use crate::operand::{Out, assume_init};
use crate::simd::{FloatSimd, Scalar, Vector, enter};
use crate::{Arithmetic, Element, Float, Real};

/// Columns per pass. It is a whole number of vectors.
const BAND: usize = 256;

kernel_table! {
    struct ColumnKernels<T, S> {
        softmax: fn(&[T], [usize; 3], bool, Out<'_, T>) = columns_kernel::<S>,
    }
}

/// [`softmax`](super::softmax), or its logarithm, along the middle axis of `[outer, len, inner]`.
///
/// # Panics
/// If a length does not fit `dims`.
#[inline]
pub fn softmax_columns<'o, T: Float>(
    x: &[T],
    dims: [usize; 3],
    log: bool,
    out: &'o mut [MaybeUninit<T>],
) -> &'o mut [T] {
    (ColumnKernels::<T>::active().softmax)(x, dims, log, out);
    // SAFETY: the kernel has written every element, or panicked.
    unsafe { assume_init(out) }
}

/// Some columns of one matrix.
#[derive(Clone, Copy)]
struct ColumnBand {
    start: usize,
    /// Where the matrix ends, which may be within the band's last row.
    end: usize,
    width: usize,
    stride: usize,
}

impl ColumnBand {
    /// Shows `visit` each vector of each row: its place in the row, its position, and how many
    /// elements the row has from there on.
    #[inline(always)]
    fn for_each_vector(self, lanes: usize, mut visit: impl FnMut(usize, usize, usize)) {
        let mut row = self.start;
        while row < self.end {
            let (width, mut place) = (self.width.min(self.end - row), 0);
            while place < width {
                visit(place, row + place, width - place);
                place += lanes;
            }
            row += self.stride;
        }
    }
}

/// `totals` is a power of two of rows of `inner`. This gives each the fold of them all.
#[inline(always)]
fn fold_and_repeat<T: Copy>(totals: &mut [T], inner: usize, combine: impl Fn(T, T) -> T) {
    let mut half = totals.len() / 2;
    while half >= inner {
        for i in 0..half {
            totals[i] = combine(totals[i], totals[i + half]);
        }
        half /= 2;
    }
    for i in inner..totals.len() {
        totals[i] = totals[i - inner];
    }
}

fn columns_kernel<S: FloatSimd>(
    x: &[S::Scalar],
    dims @ [outer, len, inner]: [usize; 3],
    log: bool,
    out: Out<'_, S::Scalar>,
) {
    assert!(
        outer.saturating_mul(len).saturating_mul(inner) == x.len() && x.len() == out.len(),
        "softmax: {} inputs and {} outputs do not fit the shape {dims:?}",
        x.len(),
        out.len()
    );
    if x.is_empty() {
        return;
    }
    // So many rows of a tall, narrow matrix count as one, which then fills whole vectors.
    let group = 1 << (BAND / 2 / inner).min(len / 8).max(1).ilog2();
    let (cpu, from, to) = (S::new(), x.as_ptr(), out.as_mut_ptr().cast::<S::Scalar>());
    enter!(S, cpu, {
        let (zero, lowest) = (Vector::zero(cpu), Vector::splat(cpu, S::Scalar::LOWEST));
        let [maxima, sums, errors] = &mut [[S::Scalar::ZERO; BAND]; 3];
        let lanes = |place: usize| place..place + S::LANES;
        let (mut matrix, mut column) = (0, 0);
        while matrix < outer {
            let band = ColumnBand {
                start: matrix * len * inner + column,
                end: (matrix + 1) * len * inner,
                width: BAND.min(inner - column) * group,
                stride: inner * group,
            };
            let places = 0..band.width.div_ceil(S::LANES);
            for vector in places.clone() {
                lowest.write(&mut maxima[lanes(vector * S::LANES)]);
                zero.write(&mut sums[lanes(vector * S::LANES)]);
                zero.write(&mut errors[lanes(vector * S::LANES)]);
            }
            band.for_each_vector(
                S::LANES,
                #[inline(always)]
                |place, at, count| {
                    // SAFETY: the band lies in a matrix of `x`.
                    let values = unsafe { lowest.load(from.add(at), count) };
                    let max = &mut maxima[lanes(place)];
                    // In the other order it becomes a masked store, which is slow on AMD processors.
                    values.maximum(zero.read(max)).write(max);
                },
            );
            if group > 1 {
                fold_and_repeat(&mut maxima[..band.width], inner, Scalar::larger);
            }
            band.for_each_vector(
                S::LANES,
                #[inline(always)]
                |place, at, count| {
                    // SAFETY: as above.
                    let values = unsafe { lowest.load(from.add(at), count) };
                    let exp = (values - zero.read(&maxima[lanes(place)])).exp();
                    if !log {
                        // SAFETY: `out` is as long as `x`.
                        unsafe { exp.store(to.add(at), count) };
                    }
                    // Kahan's sum keeps a long column as exact as the pairwise sum of a row.
                    let (sum, error) = (&mut sums[lanes(place)], &mut errors[lanes(place)]);
                    let (old, term) = (zero.read(sum), exp - zero.read(error));
                    (old + term).write(sum);
                    (old + term - old - term).write(error);
                },
            );
            if group > 1 {
                fold_and_repeat(&mut sums[..band.width], inner, Scalar::plus);
            }
            for vector in places {
                let sums = &mut sums[lanes(vector * S::LANES)];
                let (sum, one) = (zero.read(sums), zero.constant(1.0));
                if log { sum.ln() } else { one / sum }.write(sums);
            }
            band.for_each_vector(
                S::LANES,
                #[inline(always)]
                |place, at, count| {
                    let total = zero.read(&sums[lanes(place)]);
                    // SAFETY: as above, and the exponentials are there unless `log` holds.
                    unsafe {
                        let result = match log {
                            true => {
                                let max = zero.read(&maxima[lanes(place)]);
                                zero.load(from.add(at), count) - max - total
                            }
                            false => zero.load(to.add(at), count) * total,
                        };
                        result.store(to.add(at), count);
                    }
                },
            );
            column += BAND;
            if column >= inner {
                (matrix, column) = (matrix + 1, 0);
            }
        }
    });
}
