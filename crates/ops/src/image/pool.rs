//! Max and average pooling, a band of rows and a vector of planes at a time.

use std::ops::Range;

use super::lanes::{Planes, carve, room, zeroed};
use super::plan::blocks;
use super::{Out, Window, count};
use crate::operand::assume_init;
use crate::simd::{FloatScalar, FloatSimd, Vector, enter};
use crate::threads::take;
use crate::{Dst, Float, Real, Team};

/// The cells that a band aims at, so that it stays in the first-level cache.
const BAND_BYTES: usize = 16 << 10;
const MOST_BAND_ROWS: usize = 32;

/// What [`pool2d`] computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolPass {
    /// The largest value of each window, or NaN if it holds one. Padding takes no part.
    Max,
    /// The mean of each window, in which padding counts as zeros. Equal values give that value.
    Mean,
    /// The gradient of the input of `Mean`, from that of its output.
    MeanGrad,
}

/// How many elements of scratch [`pool2d`] needs: a few rows of a few planes.
///
/// # Panics
/// If the window is not one that [`pool2d`] takes.
#[inline]
pub fn pool2d_scratch<T: Float>(window: &Window, pass: PoolPass) -> usize {
    (T::float_kernels().image.pool_scratch)(window, pass)
}

/// Pools each plane of `from`. For [`PoolPass::Max`], `winners` gets where in its plane each
/// result lies: at the window's last NaN, or else at its first largest value. It returns both outputs.
///
/// # Panics
/// If the window does not fit, is dilated or has more padding than half its size; if a plane is
/// too large for `winners` or a length is wrong; or if `scratch` is shorter than [`pool2d_scratch`].
#[inline]
#[allow(unsafe_code)]
pub fn pool2d<'o, 'w, T: Float>(
    window: &Window,
    pass: PoolPass,
    from: &[T],
    out: Out<'o, T>,
    mut winners: Option<Out<'w, u32>>,
    scratch: Out<'_, T>,
) -> (&'o mut [T], Option<&'w mut [u32]>) {
    (T::float_kernels().image.pool)(window, pass, from, out, winners.as_deref_mut(), scratch);
    // SAFETY: the kernel has written every element of both, or panicked.
    unsafe {
        (
            assume_init(out),
            winners.map(|winners| assume_init(winners)),
        )
    }
}

/// The gradient of the input of [`PoolPass::Max`], from that of its output and its `winners`.
///
/// # Panics
/// If the window does not fit, a length is wrong, or a winner lies outside its plane.
#[inline]
#[allow(unsafe_code)]
pub fn max_pool2d_grad<'o, T: Float>(
    window: &Window,
    dy: &[T],
    winners: &[u32],
    dx: Out<'o, T>,
) -> &'o mut [T] {
    (T::float_kernels().image.max_pool_grad)(window, dy, winners, dx);
    // SAFETY: the kernel has written every element, or panicked.
    unsafe { assume_init(dx) }
}

/// A pass in which each target pixel gathers a rectangle of source pixels.
#[derive(Clone, Copy)]
pub(super) struct PoolPlan {
    window: Window,
    pass: PoolPass,
    source: [usize; 2],
    target: [usize; 2],
    /// Target rows in a band.
    band: usize,
    lanes: usize,
}

impl PoolPlan {
    fn new<T: Float>(window: &Window, pass: PoolPass) -> Self {
        let Window {
            kernel, padding, ..
        } = *window;
        assert!(
            window.dilation == [1; 2] && padding[0] <= kernel[0] / 2 && padding[1] <= kernel[1] / 2,
            "pool2d: cannot pool with {window:?}"
        );
        let lanes = T::float_kernels().image.lanes;
        let input_rows = BAND_BYTES / (lanes * size_of::<T>()) / window.input[1].max(1);
        let (source, target, band) = match pass {
            PoolPass::MeanGrad => (window.places(), window.input, input_rows),
            _ => (window.input, window.places(), input_rows / window.stride[0]),
        };
        Self {
            window: *window,
            pass,
            source,
            target,
            lanes,
            band: band.min(target[0]).clamp(1, MOST_BAND_ROWS),
        }
    }

    /// The source pixels along `axis` that the target pixel `at` gathers. Both ends rise with `at`.
    #[inline(always)]
    fn span(&self, axis: usize, at: usize) -> Range<usize> {
        let (kernel, stride) = (self.window.kernel[axis], self.window.stride[axis]);
        let (padding, len) = (self.window.padding[axis], self.source[axis]);
        if self.pass == PoolPass::MeanGrad {
            let first = (at + padding + 1).saturating_sub(kernel).div_ceil(stride);
            first.min(len)..len.min((at + padding) / stride + 1)
        } else {
            (at * stride).saturating_sub(padding)..len.min(at * stride + kernel - padding)
        }
    }

    /// The lengths of a band's source cells, its results and its winners.
    fn scratch(&self) -> [usize; 3] {
        let (kernel, stride) = (self.window.kernel[0], self.window.stride[0]);
        let rows = match self.pass {
            PoolPass::MeanGrad => self.band.saturating_add(kernel).div_ceil(stride),
            _ => (self.band - 1) * stride + kernel,
        };
        let source = count(&[rows.min(self.source[0]), self.source[1], self.lanes]);
        let results = count(&[self.band, self.target[1], self.lanes]);
        let winners = if self.pass == PoolPass::Max {
            results
        } else {
            0
        };
        [source, results, winners]
    }
}

pub(super) fn scratch_kernel<T: Float>(window: &Window, pass: PoolPass) -> usize {
    room(&PoolPlan::new::<T>(window, pass).scratch())
}

pub(super) fn pool_kernel<T: FloatScalar>(
    window: &Window,
    pass: PoolPass,
    from: &[T],
    mut out: Out<'_, T>,
    mut winners: Option<Out<'_, u32>>,
    scratch: Out<'_, T>,
) {
    let plan = PoolPlan::new::<T>(window, pass);
    let (source, target) = (count(&plan.source), count(&plan.target));
    let planes = from.len() / source;
    let can_win = pass == PoolPass::Max && u32::try_from(source).is_ok();
    assert!(
        [from.len(), out.len()] == [planes * source, count(&[planes, target])]
            && (winners.as_ref()).is_none_or(|winners| can_win && winners.len() == out.len()),
        "pool2d: the lengths do not fit {pass:?} of {window:?}"
    );
    if out.is_empty() {
        return;
    }
    let cost = from.len().max(out.len()) / 2;
    let team = Team::gather::<T>(cost, room(&plan.scratch()));
    let parts = team.ranges(planes, plan.lanes).map(|planes| {
        let len = planes.len() * target;
        let winners = winners.as_mut().map(|rest| take(rest, len));
        (
            &from[planes.start * source..planes.end * source],
            take(&mut out, len),
            winners,
        )
    });
    team.share(parts, scratch, |(from, out, winners), scratch| {
        pool_planes::<T>(plan, from, out, winners, scratch);
    });
}

fn pool_planes<T: FloatScalar>(
    plan: PoolPlan,
    from: &[T],
    out: Out<'_, T>,
    mut winners: Option<Out<'_, u32>>,
    scratch: Out<'_, T>,
) {
    let (kernels, source, target) = (
        &T::float_kernels().image,
        count(&plan.source),
        count(&plan.target),
    );
    let [cells, results, places] = carve(scratch, plan.scratch());
    for lanes in blocks(from.len() / source, plan.lanes) {
        let planes = |first, pitch| Planes {
            first,
            pitch,
            count: lanes.len(),
        };
        for band in blocks(plan.target[0], plan.band) {
            let top = plan.span(0, band.start).start;
            let len = (plan.span(0, band.end - 1).end - top) * plan.source[1];
            let first = lanes.start * source + top * plan.source[1];
            (kernels.interleave)((from, planes(first, source)), len, (cells, plan.lanes));
            (kernels.pool_band)(&plan, &band, cells, results, places);

            let len = band.len() * plan.target[1];
            let first = lanes.start * target + band.start * plan.target[1];
            let to = (Dst::Uninit(&mut *out), planes(first, target));
            (kernels.spread)((results, plan.lanes), len, to);
            if let Some(winners) = &mut winners {
                (kernels.spread)(
                    (places, plan.lanes),
                    len,
                    (Dst::Init(results), planes(0, len)),
                );
                for (lane, places) in results.chunks(len).take(lanes.len()).enumerate() {
                    let winners = &mut winners[first + lane * target..][..len];
                    for (winner, place) in winners.iter_mut().zip(places) {
                        winner.write(place.bits() as u32);
                    }
                }
            }
        }
    }
}

/// Computes the target rows `band` from `cells`, which start at the first row that they gather.
/// The lanes of `places` hold integers' bits.
pub(super) fn pool_band<S: FloatSimd>(
    &plan: &PoolPlan,
    band: &Range<usize>,
    cells: &[S::Scalar],
    results: &mut [S::Scalar],
    places: &mut [S::Scalar],
) {
    let cpu = S::new();
    let mut spans = [const { 0..0 }; MOST_BAND_ROWS];
    for (span, row) in spans.iter_mut().zip(band.clone()) {
        *span = plan.span(0, row);
    }
    let (spans, width) = (&spans[..band.len()], plan.source[1]);
    let corner = spans[0].start * width;
    let area = plan.window.kernel[0] as f64 * plan.window.kernel[1] as f64;
    let out = &mut *results;
    enter!(S, cpu, {
        let zero = Vector::zero(cpu);
        let (area, lowest) = (zero.constant(area), zero.constant(f64::NEG_INFINITY));
        for column in 0..plan.target[1] {
            let columns = plan.span(1, column);
            for (row, rows) in spans.iter().enumerate() {
                let at = (row * plan.target[1] + column) * S::LANES;
                let runs = rows.clone().map(|row| {
                    let first = row * width + columns.start;
                    let run = &cells[(first - corner) * S::LANES..][..columns.len() * S::LANES];
                    (first, run.chunks_exact(S::LANES))
                });
                if plan.pass != PoolPass::Max {
                    let mut sum = zero;
                    for (_, run) in runs {
                        for cell in run {
                            sum = sum + zero.read(cell);
                        }
                    }
                    (sum / area).write(&mut out[at..][..S::LANES]);
                    continue;
                }
                let (mut best, mut winner) =
                    (lowest, place(cpu, rows.start * width + columns.start));
                for (first, run) in runs {
                    for (i, cell) in run.enumerate() {
                        let (value, place) = (zero.read(cell), place(cpu, first + i));
                        let (larger, number) = (best.less(value), value.equal(value));
                        best = Vector::select(number, Vector::select(larger, value, best), value);
                        winner =
                            Vector::select(number, Vector::select(larger, place, winner), place);
                    }
                }
                best.write(&mut out[at..][..S::LANES]);
                winner.write(&mut places[at..][..S::LANES]);
            }
        }
    });
    // The sum of 1, 2 or 4 equal values is exact.
    if plan.pass == PoolPass::Mean && !matches!(count(&plan.window.kernel), 1 | 2 | 4) {
        restore_constants(cpu, &plan, spans, cells, results);
    }
}

/// Corrects the mean of each window of equal values, whose sum may have rounded or overflowed.
fn restore_constants<S: FloatSimd>(
    cpu: S,
    plan: &PoolPlan,
    spans: &[Range<usize>],
    cells: &[S::Scalar],
    means: &mut [S::Scalar],
) {
    let ([height, width], top) = (plan.window.kernel, spans[0].start);
    enter!(S, cpu, {
        let zero = Vector::zero(cpu);
        let tolerance = zero.constant(height as f64 * width as f64 * S::Scalar::EPSILON);
        let cell = |row: usize, column: usize| {
            &cells[((row - top) * plan.source[1] + column) * S::LANES..][..S::LANES]
        };
        for column in 0..plan.target[1] {
            let columns = plan.span(1, column);
            for (row, rows) in spans.iter().enumerate() {
                let place = &mut means[(row * plan.target[1] + column) * S::LANES..][..S::LANES];
                let (rounded, first) =
                    (zero.read(place), zero.read(cell(rows.start, columns.start)));
                let miss = (rounded - first).abs();
                let is_near = miss.less_equal(rounded.abs() * tolerance);
                let is_suspect = cpu.any(zero.less(Vector::select(is_near, miss, zero)));
                if is_suspect && [rows.len(), columns.len()] == [height, width] {
                    let mut mean = first;
                    for row in rows.clone() {
                        for column in columns.clone() {
                            let is_same = zero.read(cell(row, column)).equal(first);
                            mean = Vector::select(is_same, mean, rounded);
                        }
                    }
                    mean.write(place);
                }
            }
        }
    });
}

#[inline(always)]
fn place<S: FloatSimd>(cpu: S, pixel: usize) -> Vector<S> {
    Vector::splat(cpu, S::Scalar::with_bits(pixel as u64))
}

pub(super) fn max_grad_kernel<T: Float>(
    window: &Window,
    dy: &[T],
    winners: &[u32],
    mut dx: Out<'_, T>,
) {
    let (input, output) = (count(&window.input), count(&window.places()));
    let planes = dx.len() / input;
    assert!(
        dx.len() == planes * input && [dy.len(), winners.len()] == [count(&[planes, output]); 2],
        "max_pool2d_grad: the lengths do not fit {window:?}"
    );
    let team = Team::gather::<T>(dx.len() / 4, 0);
    let parts =
        (team.ranges(planes, 1)).map(|planes| (take(&mut dx, planes.len() * input), planes));
    team.for_each(parts, |(dx, planes)| {
        let first = planes.start * output;
        let grads = dy[first..]
            .chunks(output)
            .zip(winners[first..].chunks(output));
        for (dx, (dy, winners)) in dx.chunks_mut(input).zip(grads) {
            let dx = zeroed(dx);
            for (&dy, &winner) in dy.iter().zip(winners) {
                dx[winner as usize] = dx[winner as usize] + dy;
            }
        }
    });
}
