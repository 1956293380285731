//! Max and average pooling, a band of rows and a vector of planes at a time.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::lanes::{Planes, carve, room, zeroed};
use super::plan::blocks;
use super::{Out, Window, count};
use crate::kernels::kernel_table;
use crate::operand::assume_init;
use crate::share::share_slices;
use crate::simd::{FloatScalar, FloatSimd, Vector, enter};
use crate::threads::take;
use crate::{Dst, Float, Real, Team};

/// The cells that a band aims at, so that it stays in the first-level cache.
const BAND_BYTES: usize = 16 << 10;
const MOST_BAND_ROWS: usize = 32;
/// The most taps that a byte can number. `pool.cu` has its twin.
const BYTE_TAPS: usize = 256;

kernel_table! {
    struct PoolKernels<T, S> {
        scratch: fn(&Window, PoolPass) -> usize = scratch_kernel::<T>,
        pool: fn(&Window, PoolPass, &[T], Out<'_, T>, Option<Out<'_, u8>>, Out<'_, T>) = pool_kernel,
        max_grad: fn(&Window, &[T], &[u8], Out<'_, T>) = max_grad_kernel,
        band: fn(&PoolPlan, &Range<usize>, &[T], &mut [T], &mut [T]) = pool_band::<S>,
    }
}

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

impl Window {
    /// The bytes in which max pooling notes where a result lies. One holds the row-major number of
    /// its tap. Past 256 taps, four hold that of its pixel in the plane, the lowest first.
    #[inline]
    pub fn winner_bytes(&self) -> usize {
        if count(&self.kernel) <= BYTE_TAPS {
            1
        } else {
            4
        }
    }

    /// Where along `axis` the window at `place` begins. In the padding, that wraps below 0.
    #[inline(always)]
    fn start(&self, axis: usize, place: usize) -> usize {
        (place * self.stride[axis]).wrapping_sub(self.padding[axis])
    }
}

/// How many elements of scratch [`pool2d`] needs: a few rows of a few planes.
///
/// # Panics
/// If the window is not one that [`pool2d`] takes.
#[inline]
pub fn pool2d_scratch<T: Float>(window: &Window, pass: PoolPass) -> usize {
    (PoolKernels::<T>::active().scratch)(window, pass)
}

/// Pools each plane of `from`. For [`PoolPass::Max`], `winners` gets where each result lies, in
/// [`Window::winner_bytes`]: at the window's last NaN, or else at its first largest value. It returns
/// both outputs.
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
    mut winners: Option<Out<'w, u8>>,
    scratch: Out<'_, T>,
) -> (&'o mut [T], Option<&'w mut [u8]>) {
    (PoolKernels::active().pool)(window, pass, from, out, winners.as_deref_mut(), scratch);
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
    winners: &[u8],
    dx: Out<'o, T>,
) -> &'o mut [T] {
    (PoolKernels::active().max_grad)(window, dy, winners, dx);
    // SAFETY: the kernel has written every element, or panicked.
    unsafe { assume_init(dx) }
}

/// A pass in which each target pixel gathers a rectangle of source pixels.
#[derive(Clone, Copy)]
struct PoolPlan {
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

fn scratch_kernel<T: Float>(window: &Window, pass: PoolPass) -> usize {
    room(&PoolPlan::new::<T>(window, pass).scratch())
}

fn pool_kernel<T: FloatScalar>(
    window: &Window,
    pass: PoolPass,
    from: &[T],
    mut out: Out<'_, T>,
    mut winners: Option<Out<'_, u8>>,
    scratch: Out<'_, T>,
) {
    let plan = PoolPlan::new::<T>(window, pass);
    let (source, target) = (count(&plan.source), count(&plan.target));
    let (planes, bytes) = (from.len() / source, window.winner_bytes());
    let can_win = pass == PoolPass::Max && u32::try_from(source).is_ok();
    assert!(
        [from.len(), out.len()] == [planes * source, count(&[planes, target])]
            && (winners.as_ref())
                .is_none_or(|winners| can_win && winners.len() == count(&[out.len(), bytes])),
        "pool2d: the lengths do not fit {pass:?} of {window:?}"
    );
    if out.is_empty() {
        return;
    }
    let cost = from.len().max(out.len()) / 2;
    let team = Team::gather::<T>(cost, room(&plan.scratch()));
    let parts = team.ranges(planes, plan.lanes).map(|planes| {
        let len = planes.len() * target;
        let winners = winners.as_mut().map(|rest| take(rest, len * bytes));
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
    mut winners: Option<Out<'_, u8>>,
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
            (PoolKernels::active().band)(&plan, &band, cells, results, places);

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
                    let first = first + lane * target;
                    if plan.window.winner_bytes() == 1 {
                        for (tap, place) in winners[first..][..len].iter_mut().zip(places) {
                            tap.write(place.bits() as u8);
                        }
                    } else {
                        let pixels = &mut winners.as_chunks_mut().0[first..][..len];
                        for (pixel, place) in pixels.iter_mut().zip(places) {
                            *pixel = (place.bits() as u32).to_le_bytes().map(MaybeUninit::new);
                        }
                    }
                }
            }
        }
    }
}

/// Computes the target rows `band` from `cells`, which start at the first row that they gather.
/// The lanes of `places` hold the winners, as integers' bits.
fn pool_band<S: FloatSimd>(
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
    // A winner counts from its window's corner, or else from its plane's.
    let counts_taps = plan.window.winner_bytes() == 1;
    let pitch = if counts_taps {
        plan.window.kernel[1]
    } else {
        width
    };
    let origin = move |axis, place| {
        if counts_taps {
            plan.window.start(axis, place)
        } else {
            0
        }
    };
    let mut first_winners = [0; MOST_BAND_ROWS];
    if plan.pass == PoolPass::Max {
        for ((first, rows), row) in first_winners.iter_mut().zip(spans).zip(band.clone()) {
            *first = rows.start.wrapping_sub(origin(0, row)) * pitch;
        }
    }
    let first_winners = &first_winners[..spans.len()];
    let out = &mut *results;
    enter!(S, cpu, {
        let zero = Vector::zero(cpu);
        let (area, lowest) = (zero.constant(area), zero.constant(f64::NEG_INFINITY));
        for column in 0..plan.target[1] {
            let columns = plan.span(1, column);
            let left = match plan.pass {
                PoolPass::Max => columns.start.wrapping_sub(origin(1, column)),
                _ => 0,
            };
            for (row, (rows, top)) in spans.iter().zip(first_winners).enumerate() {
                let at = (row * plan.target[1] + column) * S::LANES;
                let runs = rows.clone().map(|row| {
                    let first = row * width + columns.start;
                    let run = &cells[(first - corner) * S::LANES..][..columns.len() * S::LANES];
                    run.chunks_exact(S::LANES)
                });
                if plan.pass != PoolPass::Max {
                    let mut sum = zero;
                    for run in runs {
                        for cell in run {
                            sum = sum + zero.read(cell);
                        }
                    }
                    (sum / area).write(&mut out[at..][..S::LANES]);
                    continue;
                }
                let mut first = top + left;
                let (mut best, mut winner) = (lowest, place(cpu, first));
                for run in runs {
                    for (i, cell) in run.enumerate() {
                        let (value, place) = (zero.read(cell), place(cpu, first + i));
                        let (larger, number) = (best.less(value), value.equal(value));
                        best = Vector::select(number, Vector::select(larger, value, best), value);
                        winner =
                            Vector::select(number, Vector::select(larger, place, winner), place);
                    }
                    first += pitch;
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
fn place<S: FloatSimd>(cpu: S, winner: usize) -> Vector<S> {
    Vector::splat(cpu, S::Scalar::with_bits(winner as u64))
}

fn max_grad_kernel<T: Float>(window: &Window, dy: &[T], winners: &[u8], dx: Out<'_, T>) {
    let (input, output) = (count(&window.input), count(&window.places()));
    let (planes, bytes) = (dx.len() / input, window.winner_bytes());
    assert!(
        dx.len() == planes * input
            && [dy.len(), winners.len()] == [count(&[planes, output]), count(&[dy.len(), bytes])],
        "max_pool2d_grad: the lengths do not fit {window:?}"
    );
    share_slices(dx.len() / 4, input, [dx], &|pixels, [dx]| {
        let first = pixels.start / input * output;
        let (dy, winners) = (
            dy[first..].chunks(output),
            winners[first * bytes..].chunks(output * bytes),
        );
        let planes = dx.chunks_mut(input).map(zeroed).zip(dy.zip(winners));
        if bytes == 1 {
            return add_at_taps(window, planes);
        }
        for (dx, (dy, pixels)) in planes {
            for (&dy, &pixel) in dy.iter().zip(pixels.as_chunks().0) {
                let dx = &mut dx[u32::from_le_bytes(pixel) as usize];
                *dx = *dx + dy;
            }
        }
    });
}

/// For each plane's `(dx, (dy, taps))`, adds every gradient to the pixel that its tap reads.
fn add_at_taps<'a, T: Float>(
    window: &Window,
    planes: impl Iterator<Item = (&'a mut [T], (&'a [T], &'a [u8]))>,
) {
    let ([rows, columns], width, across) = (window.kernel, window.input[1], window.places()[1]);
    let mut offsets = [0; BYTE_TAPS];
    for (row, offsets) in offsets.chunks_mut(columns).take(rows).enumerate() {
        for (column, offset) in offsets.iter_mut().enumerate() {
            *offset = row * width + column;
        }
    }
    let [down, step] = [window.stride[0].wrapping_mul(width), window.stride[1]];
    let first = window
        .start(0, 0)
        .wrapping_mul(width)
        .wrapping_add(window.start(1, 0));
    for (dx, (dy, taps)) in planes {
        let mut row_corner = first;
        for (dy, taps) in dy.chunks_exact(across).zip(taps.chunks_exact(across)) {
            let mut corner = row_corner;
            for (&dy, &tap) in dy.iter().zip(taps) {
                let dx = &mut dx[corner.wrapping_add(offsets[usize::from(tap)])];
                (*dx, corner) = (*dx + dy, corner.wrapping_add(step));
            }
            row_corner = row_corner.wrapping_add(down);
        }
    }
}
