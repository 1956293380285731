//! The transforms of Winograd's F(4×4, 3×3), on cells that hold a channel in each lane.
//!
//! A tile is evaluated at 6 × 6 points: along each axis 0, ±`A`, ±`B` and infinity.
#![allow(unsafe_code)]

use super::count;
use crate::Real;
use crate::simd::{FloatScalar, FloatSimd, Vector, enter};

/// The side of a tile of the output.
pub(super) const TILE: usize = 4;
const SIDE: usize = TILE + 2;
/// The values of a transformed tile.
pub(super) const POINTS: usize = SIDE * SIDE;

// Near each other's reciprocals, so that no power is large. The textbook's 1 and 2 round worse.
const A: f64 = 0.625;
const B: f64 = 1.5;
/// The reciprocals of the Lagrange denominators at 0, ±`A` and ±`B`.
const SCALES: [f64; 3] = [
    1.0 / (A * A * B * B),
    0.5 / (A * A * (A * A - B * B)),
    0.5 / (B * B * (B * B - A * A)),
];

/// Tiles that lie over a row-major rectangle of cells. What lies outside it counts as 0.
#[derive(Clone, Copy)]
pub(super) struct TileGrid {
    pub size: [usize; 2],
    /// How far the first tile starts above and to the left of the cells.
    pub margin: [usize; 2],
    pub tiles: [usize; 2],
    /// The distances between transformed tiles, and between the points of one.
    pub steps: [usize; 2],
}

/// What is transformed to points.
#[derive(Clone, Copy)]
pub(super) enum ToPoints {
    Input,
    OutputGrad,
    Weights { turned: bool },
}

/// What is recovered from points.
#[derive(Clone, Copy)]
pub(super) enum FromPoints<'a, T> {
    /// It replaces the cells, and has a bias in as many lanes as there are values.
    Output { bias: &'a [T] },
    /// It is added to the cells.
    WeightGrad,
}

impl TileGrid {
    /// Panics unless the cells and the points of all tiles fit these lengths.
    fn check(&self, lanes: usize, cells: usize, points: usize) {
        let last = count(&[count(&self.tiles).saturating_sub(1), self.steps[0]])
            .saturating_add(count(&[POINTS - 1, self.steps[1]]));
        assert!(
            count(&[count(&self.size), lanes]) <= cells && last.saturating_add(lanes) <= points
        );
    }

    /// Calls `visit` with each tile's first row and column, which wrap round in the margin, and
    /// where its points start.
    #[inline(always)]
    fn for_each(&self, stride: usize, mut visit: impl FnMut([usize; 2], usize)) {
        let mut points = 0;
        for down in 0..self.tiles[0] {
            for across in 0..self.tiles[1] {
                let top = (down * stride).wrapping_sub(self.margin[0]);
                visit(
                    [top, (across * stride).wrapping_sub(self.margin[1])],
                    points,
                );
                points += self.steps[0];
            }
        }
    }

    /// The index of a tile's cell, unless it lies outside.
    #[inline(always)]
    fn cell(&self, [top, left]: [usize; 2], row: usize, col: usize) -> Option<usize> {
        let (row, col) = (top.wrapping_add(row), left.wrapping_add(col));
        if row < self.size[0] && col < self.size[1] {
            Some(row * self.size[1] + col)
        } else {
            None
        }
    }
}

/// `factor * x + term`
#[inline(always)]
fn scaled<S: FloatSimd>(factor: f64, x: Vector<S>, term: Vector<S>) -> Vector<S> {
    x.mul_add(x.constant(factor), term)
}

#[inline(always)]
fn input<S: FloatSimd>(d: [Vector<S>; SIDE]) -> [Vector<S>; SIDE] {
    let (product, sum) = (A * A * B * B, A * A + B * B);
    let (even_a, odd_a) = (scaled(-B * B, d[2], d[4]), scaled(-B * B, d[1], d[3]));
    let (even_b, odd_b) = (scaled(-A * A, d[2], d[4]), scaled(-A * A, d[1], d[3]));
    [
        scaled(product, d[0], scaled(-sum, d[2], d[4])),
        scaled(A, odd_a, even_a),
        scaled(-A, odd_a, even_a),
        scaled(B, odd_b, even_b),
        scaled(-B, odd_b, even_b),
        scaled(product, d[1], scaled(-sum, d[3], d[5])),
    ]
}

#[inline(always)]
fn weights<S: FloatSimd>([first, middle, last]: [Vector<S>; 3]) -> [Vector<S>; SIDE] {
    let [zero, a, b] = SCALES;
    let even_a = scaled(a * A * A, last, first * first.constant(a));
    let even_b = scaled(b * B * B, last, first * first.constant(b));
    [
        first * first.constant(zero),
        scaled(a * A, middle, even_a),
        scaled(-a * A, middle, even_a),
        scaled(b * B, middle, even_b),
        scaled(-b * B, middle, even_b),
        last,
    ]
}

/// The transpose of [`weights`].
#[inline(always)]
fn weight_grad<S: FloatSimd>(m: [Vector<S>; SIDE]) -> [Vector<S>; 3] {
    let [zero, a, b] = SCALES;
    let (sum_a, sum_b) = (m[1] + m[2], m[3] + m[4]);
    [
        scaled(a, sum_a, scaled(b, sum_b, m[0] * m[0].constant(zero))),
        scaled(a * A, m[1] - m[2], (m[3] - m[4]) * m[0].constant(b * B)),
        scaled(a * A * A, sum_a, scaled(b * B * B, sum_b, m[5])),
    ]
}

#[inline(always)]
fn output<S: FloatSimd>(m: [Vector<S>; SIDE]) -> [Vector<S>; TILE] {
    let (sum_a, sum_b, gap_a, gap_b) = (m[1] + m[2], m[3] + m[4], m[1] - m[2], m[3] - m[4]);
    [
        m[0] + sum_a + sum_b,
        scaled(A, gap_a, gap_b * gap_b.constant(B)),
        scaled(A * A, sum_a, sum_b * sum_b.constant(B * B)),
        scaled(A * A * A, gap_a, scaled(B * B * B, gap_b, m[5])),
    ]
}

/// The transpose of [`output`].
#[inline(always)]
fn output_grad<S: FloatSimd>(y: [Vector<S>; TILE]) -> [Vector<S>; SIDE] {
    let (even_a, odd_a) = (scaled(A * A, y[2], y[0]), scaled(A * A, y[3], y[1]));
    let (even_b, odd_b) = (scaled(B * B, y[2], y[0]), scaled(B * B, y[3], y[1]));
    [
        y[0],
        scaled(A, odd_a, even_a),
        scaled(-A, odd_a, even_a),
        scaled(B, odd_b, even_b),
        scaled(-B, odd_b, even_b),
        y[3],
    ]
}

/// Applies `line` along both axes of a square, which it reads and writes by row and column.
#[inline(always)]
fn both_axes<S: FloatSimd, const FROM: usize, const TO: usize>(
    zero: Vector<S>,
    read: impl Fn(usize, usize) -> Vector<S>,
    line: impl Fn([Vector<S>; FROM]) -> [Vector<S>; TO],
    mut write: impl FnMut(usize, usize, Vector<S>),
) {
    let mut rows = [[zero; TO]; FROM];
    let mut values = [zero; FROM];
    for (row, transformed) in rows.iter_mut().enumerate() {
        for (col, value) in values.iter_mut().enumerate() {
            *value = read(row, col);
        }
        *transformed = line(values);
    }
    for col in 0..TO {
        for (value, row) in values.iter_mut().zip(&rows) {
            *value = row[col];
        }
        for (row, &value) in line(values).iter().enumerate() {
            write(row, col, value);
        }
    }
}

/// Transforms each tile of `cells`.
pub(super) fn to_points<S: FloatSimd>(
    kind: ToPoints,
    grid: TileGrid,
    cells: &[S::Scalar],
    points: &mut [S::Scalar],
) {
    grid.check(S::LANES, cells.len(), points.len());
    let (cpu, cells, points) = (S::new(), cells.as_ptr(), points.as_mut_ptr());
    macro_rules! tiles {
        ($stride:expr, $line:expr) => {
            enter!(S, cpu, {
                let zero = Vector::zero(cpu);
                grid.for_each(
                    $stride,
                    #[inline(always)]
                    |corner, first| {
                        both_axes(
                            zero,
                            #[inline(always)]
                            |row, col| match grid.cell(corner, row, col) {
                                // SAFETY: the cells were checked.
                                Some(at) => unsafe {
                                    zero.load(cells.add(at * S::LANES), S::LANES)
                                },
                                None => zero,
                            },
                            #[inline(always)]
                            |values| $line(values),
                            #[inline(always)]
                            |row, col, value| {
                                let at = first + (col * SIDE + row) * grid.steps[1];
                                // SAFETY: the points were checked.
                                unsafe { value.store(points.add(at), S::LANES) }
                            },
                        )
                    },
                )
            })
        };
    }
    // The constant condition keeps them from being compiled for `f64`.
    if const { S::Scalar::IS_SINGLE } {
        match kind {
            ToPoints::Input => tiles!(TILE, input),
            ToPoints::OutputGrad => tiles!(TILE, output_grad),
            ToPoints::Weights { turned: false } => tiles!(3, weights),
            ToPoints::Weights { turned: true } => tiles!(3, turned_weights),
        }
    } else {
        unreachable!("only `f32` is transformed");
    }
}

#[inline(always)]
fn turned_weights<S: FloatSimd>([first, middle, last]: [Vector<S>; 3]) -> [Vector<S>; SIDE] {
    weights([last, middle, first])
}

/// Recovers each tile of `cells`.
pub(super) fn from_points<S: FloatSimd>(
    kind: FromPoints<'_, S::Scalar>,
    grid: TileGrid,
    points: &[S::Scalar],
    cells: &mut [S::Scalar],
) {
    grid.check(S::LANES, cells.len(), points.len());
    let (cpu, cells, points) = (S::new(), cells.as_mut_ptr(), points.as_ptr());
    macro_rules! tiles {
        ($stride:expr, $line:expr, $bias:expr, $adds:literal) => {
            enter!(S, cpu, {
                let zero = Vector::zero(cpu);
                let bias = zero.read($bias);
                grid.for_each(
                    $stride,
                    #[inline(always)]
                    |corner, first| {
                        // The points lie column by column, so this square is the transpose.
                        both_axes(
                            zero,
                            #[inline(always)]
                            |col, row| {
                                let at = first + (col * SIDE + row) * grid.steps[1];
                                // SAFETY: the points were checked.
                                unsafe { zero.load(points.add(at), S::LANES) }
                            },
                            #[inline(always)]
                            |values| $line(values),
                            #[inline(always)]
                            |col, row, value| {
                                if let Some(at) = grid.cell(corner, row, col) {
                                    // SAFETY: the cells were checked.
                                    unsafe {
                                        let cell = cells.add(at * S::LANES);
                                        let base = if $adds {
                                            zero.load(cell, S::LANES)
                                        } else {
                                            bias
                                        };
                                        (value + base).store(cell, S::LANES);
                                    }
                                }
                            },
                        )
                    },
                )
            })
        };
    }
    if const { S::Scalar::IS_SINGLE } {
        match kind {
            FromPoints::Output { bias } => tiles!(TILE, output, bias, false),
            FromPoints::WeightGrad => tiles!(3, weight_grad, &[], true),
        }
    } else {
        unreachable!("only `f32` is transformed");
    }
}
