//! The register tile of every convolution pass: a matrix product whose left factor is read through
//! tables, so that windows are never copied out.
#![allow(unsafe_code)]

use std::array;
use std::ops::Range;

use crate::Real;
use crate::simd::{FloatSimd, Vector, enter};

/// With [`FloatSimd::TILE_VECTORS`], this fills three quarters of the registers with sums.
const TILE_ROWS: usize = 6;
/// The most rows, and the most depth, of one product: whole tiles and whole vectors, and few
/// enough for the first-level cache.
pub(super) const BLOCK: usize = 240;

/// Evenly spaced offsets along three axes, in row-major order.
#[derive(Clone, Copy)]
pub(super) struct PixelLattice {
    /// The lengths of the two inner axes.
    pub inner: [usize; 2],
    pub steps: [usize; 3],
}

impl PixelLattice {
    pub(super) fn line(step: usize) -> Self {
        Self {
            inner: [1, usize::MAX],
            steps: [0, 0, step],
        }
    }
}

/// A table of up to [`BLOCK`] consecutive offsets of a lattice.
pub(super) struct Offsets {
    lattice: PixelLattice,
    range: Range<usize>,
    values: [usize; BLOCK],
    /// No offset in the table is larger.
    largest: usize,
}

impl Offsets {
    pub(super) fn new(lattice: PixelLattice) -> Self {
        Self {
            lattice,
            range: 0..0,
            values: [0; BLOCK],
            largest: 0,
        }
    }

    /// The table of the offsets in `range`. It is kept if it holds them already.
    pub(super) fn of(&mut self, range: Range<usize>) -> &Self {
        if range == self.range {
            return self;
        }
        let PixelLattice { inner, steps } = self.lattice;
        let (row, mut x) = (range.start / inner[1], range.start % inner[1]);
        let (mut z, mut y) = (row / inner[0], row % inner[0]);
        // Saturating, so that `largest` holds whatever the lattice is.
        let along = |axis: usize, index: usize| steps[axis].saturating_mul(index);
        (self.range, self.largest) = (0..0, 0);
        let mut rest = &mut self.values[..range.len()];
        while !rest.is_empty() {
            let (run, later) = rest.split_at_mut(rest.len().min(inner[1] - x));
            let start = along(0, z).saturating_add(along(1, y));
            let last = start.saturating_add(along(2, x + run.len() - 1));
            self.largest = self.largest.max(last);
            let mut offset = start.saturating_add(along(2, x));
            for value in run {
                (*value, offset) = (offset, offset.wrapping_add(steps[2]));
            }
            (z, y) = if y + 1 < inner[0] {
                (z, y + 1)
            } else {
                (z + 1, 0)
            };
            (rest, x) = (later, 0);
        }
        self.range = range;
        self
    }

    #[inline(always)]
    pub(super) fn values(&self) -> &[usize] {
        &self.values[..self.range.len()]
    }
}

/// `out[targets[i], j] += Σₖ a[rows[i] + depth[k]] · b[k, j]`, where rows of `b` and `out` are
/// `vectors` wide, at most a tile.
pub(super) struct TiledProduct<'a, T> {
    pub a: &'a [T],
    /// Whether an element of `a` is a whole vector. Otherwise it is one value for all lanes.
    pub cells: bool,
    pub rows: &'a Offsets,
    pub depth: &'a Offsets,
    pub b: &'a [T],
    pub vectors: usize,
    pub targets: &'a Offsets,
    /// A row that stands in for what `out` holds.
    pub base: Option<&'a [T]>,
}

pub(super) fn add_product<S: FloatSimd>(
    product: &TiledProduct<'_, S::Scalar>,
    out: &mut [S::Scalar],
) {
    let cpu = S::new();
    match (product.vectors, product.cells) {
        (1, false) => run::<S, 1, false>(cpu, product, out),
        (1, true) => run::<S, 1, true>(cpu, product, out),
        (2, false) => run::<S, 2, false>(cpu, product, out),
        (2, true) => run::<S, 2, true>(cpu, product, out),
        // The constant condition keeps unused widths from being compiled.
        wide if const { S::TILE_VECTORS == 4 } => match wide {
            (3, false) => run::<S, 3, false>(cpu, product, out),
            (3, true) => run::<S, 3, true>(cpu, product, out),
            (4, false) => run::<S, 4, false>(cpu, product, out),
            (4, true) => run::<S, 4, true>(cpu, product, out),
            _ => unreachable!("a product is at most a tile wide"),
        },
        _ => unreachable!("a product is at most a tile wide"),
    }
}

fn run<S: FloatSimd, const VECTORS: usize, const CELLS: bool>(
    cpu: S,
    product: &TiledProduct<'_, S::Scalar>,
    out: &mut [S::Scalar],
) {
    let TiledProduct { a, b, base, .. } = *product;
    let (rows, depth) = (product.rows.values(), product.depth.values());
    let (targets, width) = (product.targets.values(), VECTORS * S::LANES);
    let last = product.rows.largest.saturating_add(product.depth.largest);
    assert!(
        (depth.is_empty() || last.saturating_add(if CELLS { S::LANES } else { 1 }) <= a.len())
            && depth.len() * width <= b.len()
            && targets.len() == rows.len()
            && product.targets.largest < out.len() / width
            && base.is_none_or(|base| width <= base.len())
    );
    let out = out.as_mut_ptr();
    enter!(S, cpu, {
        let (zero, width) = (Vector::zero(cpu), VECTORS * S::LANES);
        for (rows, targets) in rows.chunks(TILE_ROWS).zip(targets.chunks(TILE_ROWS)) {
            // A short last tile repeats a row, and drops the spare sums.
            let start = |row| a.as_ptr().wrapping_add(*rows.get(row).unwrap_or(&rows[0]));
            let starts: [_; TILE_ROWS] = array::from_fn(start);
            // SAFETY: `a` and `b` were checked above.
            let sums = unsafe { tile::<S, VECTORS, CELLS>(cpu, starts, depth, b.as_ptr()) };
            for (row, sums) in sums.iter().enumerate() {
                let Some(target) = targets.get(row) else {
                    break;
                };
                let to = out.wrapping_add(target * width);
                let from = base.map_or(to.cast_const(), <[_]>::as_ptr);
                for (i, &sum) in sums.iter().enumerate() {
                    // SAFETY: the targets and `base` were checked above.
                    unsafe {
                        (sum + zero.load(from.add(i * S::LANES), S::LANES))
                            .store(to.add(i * S::LANES), S::LANES);
                    }
                }
            }
        }
    });
}

/// # Safety
/// An element of `a` is readable at each offset of `depth` from each of `starts`, and `b` is
/// readable for `VECTORS` vectors per offset.
#[inline(always)]
unsafe fn tile<S: FloatSimd, const VECTORS: usize, const CELLS: bool>(
    cpu: S,
    starts: [*const S::Scalar; TILE_ROWS],
    depth: &[usize],
    mut b: *const S::Scalar,
) -> [[Vector<S>; VECTORS]; TILE_ROWS] {
    let zero = Vector::zero(cpu);
    let mut sums = [[zero; VECTORS]; TILE_ROWS];
    for &offset in depth {
        let mut b_row = [zero; VECTORS];
        for vector in &mut b_row {
            // SAFETY: the caller vouches for this vector.
            *vector = unsafe { zero.load(b, S::LANES) };
            b = b.wrapping_add(S::LANES);
        }
        for (start, sums) in starts.iter().zip(&mut sums) {
            let a = start.wrapping_add(offset);
            // SAFETY: the caller vouches for this element.
            let factor = unsafe {
                if CELLS {
                    zero.load(a, S::LANES)
                } else {
                    Vector::splat(cpu, *a)
                }
            };
            for i in 0..VECTORS {
                sums[i] = factor.mul_add(b_row[i], sums[i]);
            }
        }
    }
    sums
}
