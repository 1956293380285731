//! A merge sort of each lane, which keeps only as much of each run as is wanted.

use ndspace_arena::Result;
use ndspace_cuda::THREADS;
use ndspace_ops::DType;

use super::{Address, Cuda, CudaKernel, LaunchGrid, Parameter, target};
use crate::backend::{PlainView, ScratchSize, ScratchView, sort::ArgSortCall};

// These two are as in `sort.cu`.
const TILE: usize = 1024;
const STRETCH: usize = 8;

impl ArgSortCall<'_> {
    fn sort(&self) -> MergeSort {
        let (len, dtype) = (self.x.columns(), self.x.dtype());
        MergeSort::new([self.x.len() / len, len, 1], dtype, self.k)
    }
}

impl CudaKernel for ArgSortCall<'_> {
    fn scratch(&self, _: Cuda) -> Result<ScratchSize> {
        Ok(self.sort().scratch(false))
    }

    fn queue(self, cuda: Cuda, scratch: ScratchView<'_>) -> Result<()> {
        let (sort, positions) = (self.sort(), Some(self.out.into_address()));
        (sort.queue(cuda, self.x, self.descending, scratch, positions)).map(drop)
    }
}

/// `Runs` in `sort.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct SortedRuns {
    lanes: usize,
    runs: usize,
    kept: usize,
    width: usize,
    entries: Address,
    positions: Address,
}

impl SortedRuns {
    /// The first `k` of each `run` in `lanes` of `len`.
    fn new(lanes: usize, len: usize, run: usize, k: usize) -> Self {
        let kept = k.min(run);
        Self {
            lanes,
            runs: len.div_ceil(run),
            kept,
            width: len / run * kept + kept.min(len % run),
            entries: Address::NULL,
            positions: Address::NULL,
        }
    }
}

/// The sort that finds the first `k` of each lane of `dims`, none of which is 0.
pub(super) struct MergeSort {
    dims: [usize; 3],
    dtype: DType,
    k: usize,
    /// The length of the first runs, a power of two.
    run: usize,
    first: SortedRuns,
}

impl MergeSort {
    pub(super) fn new(dims @ [outer, len, inner]: [usize; 3], dtype: DType, k: usize) -> Self {
        let run = len.next_power_of_two().min(TILE);
        let first = SortedRuns::new(outer * inner, len, run, k);
        Self {
            dims,
            dtype,
            k,
            run,
            first,
        }
    }

    /// The bytes of the first runs. No later ones have more.
    fn buffer_bytes(&self) -> usize {
        self.first.lanes * self.first.width * 2 * self.dtype.size().max(size_of::<u32>())
    }

    /// The merges go back and forth between two buffers. The last pass needs one only if its entries stay.
    pub(super) fn scratch(&self, keeps_entries: bool) -> ScratchSize {
        let merges = self.first.runs.next_power_of_two().ilog2() as usize;
        let buffers = (merges + usize::from(keeps_entries)).min(2);
        ScratchSize::of::<u8>(buffers * self.buffer_bytes())
    }

    /// Writes the `positions`, or without them gives the place of the entries.
    pub(super) fn queue(
        &self,
        cuda: Cuda,
        x: PlainView<'_>,
        descending: bool,
        scratch: ScratchView<'_>,
        positions: Option<Address>,
    ) -> Result<Address> {
        let start = scratch.0.map_or(Address::NULL, target);
        let mut buffers = [start, start.offset(self.buffer_bytes())]
            .into_iter()
            .cycle();
        let mut place = |runs: SortedRuns| match positions {
            Some(positions) if runs.runs == 1 => SortedRuns { positions, ..runs },
            _ => {
                let entries = buffers.next().expect("they cycle");
                SortedRuns { entries, ..runs }
            }
        };
        let ([_, len, inner], mut from) = (self.dims, place(self.first));
        // Each thread has at least one pair to order.
        let (slots, run_bits) = (self.run.max(2 * THREADS), self.run.ilog2());
        let grid = LaunchGrid((from.lanes * from.runs * self.run).div_ceil(slots));
        let out = Parameter::of(&from);
        let parameters = parameters![len, inner, slots as u32, run_bits, descending, x, out];
        cuda.launch("sort_runs", self.dtype, grid, parameters)?;
        while from.runs > 1 {
            let to = place(SortedRuns::new(
                from.lanes,
                from.width,
                2 * from.kept,
                self.k,
            ));
            let grid = LaunchGrid::each(to.lanes * to.runs * to.kept.div_ceil(STRETCH));
            let parameters = parameters![Parameter::of(&from), Parameter::of(&to)];
            cuda.launch("merge_runs", self.dtype, grid, parameters)?;
            from = to;
        }
        Ok(from.entries)
    }
}
