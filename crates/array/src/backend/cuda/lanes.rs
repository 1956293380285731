//! How the work along an axis is shared, so that any shape fills the chip. See `lanes.cuh`.

use ndspace_arena::Result;
use ndspace_cuda::THREADS;

use super::{Address, Cuda, GpuScratch, LaunchGrid, Parameter};

const WARP: usize = 32;
/// About as many blocks as the largest GPUs run at once.
const ENOUGH_BLOCKS: usize = 1024;
/// A thread takes fewer values than this in less time than another launch would.
const SHORT_SHARE: usize = 64;
/// No cut leaves a thread fewer values than this.
const LEAST_SHARE: usize = 8;

/// The lanes of `[outer, len, inner]`, each in `parts`, and the size of the team for each part.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Lanes {
    outer: usize,
    len: usize,
    inner: usize,
    parts: usize,
    part_len: usize,
    team: usize,
}

impl Lanes {
    pub(super) fn whole([outer, len, inner]: [usize; 3]) -> Self {
        // A warp reads neighbouring memory, whether across the lanes or along them.
        let across = inner.clamp(1, WARP).next_power_of_two();
        let mut team = (LaunchGrid::team_size(len) as usize).min(THREADS / across);
        // Where there are threads to spare, smaller teams have less to combine.
        while team > WARP / across
            && outer * inner > ENOUGH_BLOCKS * THREADS / team
            && len / team < SHORT_SHARE / 2
        {
            team /= 2;
        }
        Self {
            outer,
            len,
            inner,
            parts: 1,
            part_len: len,
            team,
        }
    }

    /// Cuts lanes that are few and long. The GPU's scratch has room for `result_bytes` for each part.
    pub(super) fn cut(dims: [usize; 3], result_bytes: usize) -> Self {
        let whole @ Self { len, team, .. } = Self::whole(dims);
        if whole.items() == 0 || len / team < SHORT_SHARE {
            return whole;
        }
        let wanted = ENOUGH_BLOCKS * THREADS / team / whole.items();
        let room = GpuScratch::BYTES / result_bytes / whole.items();
        whole.in_parts(wanted.min(room).min(len / team / LEAST_SHARE))
    }

    /// In up to `parts`, each of which starts where a pack does.
    fn in_parts(self, parts: usize) -> Self {
        let part_len = self.len.div_ceil(parts.max(1)).next_multiple_of(WARP);
        let parts = self.len.div_ceil(part_len);
        Self {
            parts,
            part_len,
            ..self
        }
    }

    pub(super) fn is_cut(&self) -> bool {
        self.parts > 1
    }

    /// How many parts there are in all.
    pub(super) fn items(&self) -> usize {
        self.outer * self.parts * self.inner
    }

    pub(super) fn grid(&self) -> LaunchGrid {
        LaunchGrid::teams(self.items(), self.team as u32)
    }

    /// The lanes of the parts' results.
    pub(super) fn of_parts(&self) -> Self {
        Self::whole([self.outer, self.parts, self.inner])
    }

    /// Lends `launch` the place for the parts' results, unless the lanes are whole.
    pub(super) fn with_results(
        &self,
        cuda: Cuda,
        launch: impl FnOnce(Option<Address>) -> Result<()>,
    ) -> Result<()> {
        let scratch = self.is_cut().then(|| cuda.0.scratch()).transpose()?;
        launch(scratch.as_ref().map(GpuScratch::address))
    }

    /// Folds each lane with a `pass` that also folds the parts' results. It is told where to read
    /// those, or where to write them.
    pub(super) fn fold(
        &self,
        cuda: Cuda,
        pass: impl Fn(&Self, Option<Address>, Option<Address>) -> Result<()>,
    ) -> Result<()> {
        self.with_results(cuda, |results| {
            pass(self, None, results)?;
            match results {
                Some(_) => pass(&self.of_parts(), results, None),
                None => Ok(()),
            }
        })
    }
}

impl<'a> From<&'a Lanes> for Parameter<'a> {
    fn from(lanes: &'a Lanes) -> Self {
        Self::of(lanes)
    }
}
