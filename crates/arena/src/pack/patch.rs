//! Cuts the pieces that a repair packs again out of a packing.

use super::{
    meter::EffortMeter,
    problem::{Item, Problem},
    random::Random,
};

/// A problem and its present packing.
pub(super) struct PackedProblem<'a> {
    pub problem: &'a Problem,
    pub offsets: &'a [usize],
}

/// Items on which nothing else rests, so they can move freely above `ground`.
pub(super) struct Patch {
    /// Where each item stands in the problem.
    pub indices: Vec<usize>,
    /// With their sections counted from the start of the patch.
    pub items: Vec<Item>,
    pub ground: Vec<usize>,
}

impl PackedProblem<'_> {
    /// Patches around items that reach above `height`. No two share a section.
    pub fn patches(
        &self,
        height: usize,
        bottom_up: &[usize],
        random: &mut Random,
        meter: &mut EffortMeter,
    ) -> Vec<Patch> {
        let items = &self.problem.items;
        let (window, cut) = (self.window(height, random), random.below(height));
        let (mut ground, mut open) = (vec![0; window.len()], vec![false; window.len()]);
        let mut lifted = Vec::new();
        for &index in bottom_up {
            let span = items[index].span();
            meter.spend(span.len() / 3 + 4);
            let chosen = self.top(index) > cut && window[span.clone()].contains(&true);
            if chosen || open[span.clone()].contains(&true) {
                open[span].fill(true);
                lifted.push(index);
            } else {
                ground[span].fill(self.top(index));
            }
        }
        lifted.sort_unstable();

        let (mut patches, mut rest) = (Vec::new(), &lifted[..]);
        while let Some(&first) = rest.first() {
            let Item { start, mut end, .. } = items[first];
            let mut patch = Patch {
                indices: Vec::new(),
                items: Vec::new(),
                ground: Vec::new(),
            };
            while let [index, later @ ..] = rest
                && items[*index].start < end
            {
                let item = items[*index];
                patch.indices.push(*index);
                patch.items.push(Item {
                    start: item.start - start,
                    end: item.end - start,
                    ..item
                });
                (end, rest) = (end.max(item.end), later);
            }
            if patch.indices.iter().any(|&index| self.top(index) > height) {
                patch.ground = ground[start..end].to_vec();
                patches.push(patch);
            }
        }
        patches
    }

    /// Marks the sections around one highest peak. A long, thin problem has too many peaks to take
    /// one at a time, so there it marks those around every peak that stands well apart.
    fn window(&self, height: usize, random: &mut Random) -> Vec<bool> {
        let (items, sections) = (&self.problem.items, self.problem.loads.len());
        let mean_length = items.iter().map(|item| item.span().len()).sum::<usize>() / items.len();
        let many = sections > 64 * mean_length && random.below(4) > 0;
        let (reach, above) = match many {
            true => (16 * mean_length, height),
            false => (sections, self.problem.height(self.offsets) - 1),
        };
        let mut peaks = Vec::from_iter((0..items.len()).filter(|&index| self.top(index) > above));
        if !many {
            peaks = vec![peaks[random.below(peaks.len())]];
        }
        let mut margin = || {
            let halvings = random.below(reach.ilog2() as usize + 1);
            random.below((reach >> halvings) + 1)
        };
        let (mut window, mut clear) = (vec![false; sections], 0);
        for peak in peaks {
            let start = items[peak].start.saturating_sub(margin());
            if start >= clear {
                let end = sections.min(items[peak].end + margin());
                window[start..end].fill(true);
                clear = end + reach / 2;
            }
        }
        window
    }

    fn top(&self, index: usize) -> usize {
        self.offsets[index] + self.problem.items[index].size
    }
}
