//! Shares a convolution among threads, by images.

use super::lanes::zeroed;
use super::{ConvPass, Convolution, Out, count};
use crate::threads::{even_ranges, take};
use crate::{Binary, Dst, Float, Formula, Src, Team};

const MOST_SHARES: usize = 16;
/// The least cost of a share of the weights' gradient, which repays setting it up.
const SHARE_COST: usize = 100_000;
/// The fewest windows in a share, which repay its own passes over the weights.
const SHARE_WINDOWS: usize = 512;
/// The elements that partial sums may take, however small the images are.
const PARTIALS: usize = 32 << 10;

/// Computes this many images, from an operand into an output, with some scratch.
type ImagesKernel<'a, T> = dyn Fn(usize, &[T], Out<'_, T>, Out<'_, T>) + Sync + 'a;
/// Sums over this many images, from two operands, with some scratch.
type SumKernel<'a, T> = dyn Fn(usize, [&[T]; 2], &mut [T], Out<'_, T>) + Sync + 'a;

struct Sizes {
    weights: usize,
    /// The elements of one image's input and output.
    image: usize,
    windows: usize,
    /// About how many nanoseconds a pass takes.
    cost: usize,
}

impl Sizes {
    fn of(conv: &Convolution) -> Self {
        let (kernel, places) = (count(&conv.window.kernel), count(&conv.window.places()));
        let weights = count(&[conv.groups, conv.outputs, conv.inputs, kernel]);
        let x = count(&[conv.groups, conv.inputs, count(&conv.window.input)]);
        let image = x.saturating_add(count(&[conv.groups, conv.outputs, places]));
        let windows = count(&[conv.batch, places]);
        Self {
            weights,
            image,
            windows,
            cost: count(&[windows, weights]) / 48 + count(&[conv.batch, image]) / 4,
        }
    }

    /// Into how many partial sums the weights' gradient is cut. That decides its rounding, so it
    /// follows from the shapes alone. A power of two divides evenly among most thread counts.
    fn shares(&self, batch: usize) -> usize {
        let affordable = 1 + (self.image.max(PARTIALS) / self.weights.max(1)).clamp(1, MOST_SHARES);
        let worthwhile = (self.cost / SHARE_COST).min(self.windows / SHARE_WINDOWS);
        let most = batch.min(affordable).min(worthwhile);
        1 << most.clamp(1, MOST_SHARES).ilog2()
    }
}

/// The caller's scratch: the `room` of one job, and then every partial sum but the first.
pub(super) fn scratch(conv: &Convolution, room: usize, pass: ConvPass) -> usize {
    let sizes = Sizes::of(conv);
    let partials = match pass {
        ConvPass::WeightGrad => (sizes.shares(conv.batch) - 1) * sizes.weights,
        _ => 0,
    };
    room.saturating_add(partials)
}

/// Runs a pass in which each image of `from` gives one of `out`, which is not empty.
pub(super) fn by_images<T: Float>(
    conv: &Convolution,
    room: usize,
    from: &[T],
    mut out: Out<'_, T>,
    scratch: Out<'_, T>,
    kernel: &ImagesKernel<'_, T>,
) {
    let batch = conv.batch;
    let (source, target) = (from.len() / batch, out.len() / batch);
    let cost = if batch > 1 { Sizes::of(conv).cost } else { 0 };
    let team = Team::gather::<T>(cost, room);
    let parts =
        (team.ranges(batch, 1)).map(|images| (take(&mut out, images.len() * target), images));
    team.share(parts, scratch, |(out, images), scratch| {
        let from = &from[images.start * source..images.end * source];
        kernel(images.len(), from, out, scratch);
    });
}

/// Runs a pass that sums over the images, as partial sums that are then added in order.
pub(super) fn sum_over_images<T: Float>(
    conv: &Convolution,
    room: usize,
    operands: [&[T]; 2],
    out: Out<'_, T>,
    mut scratch: Out<'_, T>,
    kernel: &SumKernel<'_, T>,
) {
    let (batch, sizes, out) = (conv.batch, Sizes::of(conv), zeroed(out));
    let (shares, len) = (sizes.shares(batch), out.len());
    if shares == 1 {
        return kernel(batch, operands, out, scratch);
    }
    let own = take(&mut scratch, room);
    let partials = zeroed(take(&mut scratch, (shares - 1) * len));
    let (mut first, mut rest) = (Some(&mut *out), &mut *partials);
    // A thread takes neighbouring shares, whose images its cache holds from the other passes.
    let team = Team::gather::<T>(sizes.cost, own.len());
    let parts = team.ranges(shares, 1).map(|run| {
        let later = take(&mut rest, (run.end - run.start.max(1)) * len);
        let sums = first.take().into_iter().chain(later.chunks_mut(len));
        even_ranges(batch, 1, shares).skip(run.start).zip(sums)
    });
    team.share(parts, own, |run, scratch| {
        for (images, sum) in run {
            let operands = operands.map(|all| {
                let image = all.len() / batch;
                &all[images.start * image..images.end * image]
            });
            kernel(images.len(), operands, sum, scratch);
        }
    });
    for partial in partials.chunks(len) {
        Binary::Add.run([Src::Dst, Src::Slice(partial)], Dst::Init(out));
    }
}
