//! Matrix multiplication.
//!
//! `plan` chooses a method from the shapes and strides. `dots` serves products with a thin
//! side, `few_rows` those of a few rows with a large `b`, `tiny` the smallest, and `sparse` takes
//! over where a sample of `a` is largely zeros. All others go through `blocked`, which feeds the
//! register tile in `tile`, from memory in place or from copies made by `pack`, which `prefetch`
//! fetches in time. A `b` of 16 bits enters through `widened`, and only `few_rows` and `pack` read it.
//!
//! Under one plan, each element of the result is computed in an order that does not depend
//! on where it lies. So threads that follow one plan get the same bits as one thread, where
//! `share` gives each some rows of the [`Task`], or columns from one multiple of the tile's width
//! to another.
#![allow(unsafe_code)]

mod blocked;
mod dots;
mod few_rows;
mod pack;
mod plan;
mod prefetch;
mod share;
mod sparse;
mod tile;
mod tiny;
mod widened;

use std::mem::MaybeUninit;
use std::ops::Range;

use plan::{MatmulMethod, MatmulPlan, ProductShape};
pub(crate) use share::cost;
pub use share::matmul_stack;
pub use widened::{matmul_widened, matmul_widened_scratch};

use crate::simd::{FloatScalar, FloatSimd};
use crate::{Dst, Element, Float, Team};

/// A borrowed matrix, whose element `(i, j)` is `data[i * row_stride + j * col_stride]`.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a, T> {
    /// The elements, from `(0, 0)` on.
    pub data: &'a [T],
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub cols: usize,
    /// The distance between rows in elements, which may be 0.
    pub row_stride: usize,
    /// The distance between columns in elements, which may be 0.
    pub col_stride: usize,
}

impl<T> Matrix<'_, T> {
    /// The strides, where that of an axis with one element counts as contiguous.
    #[inline(always)]
    fn strides(&self) -> [usize; 2] {
        [
            if self.rows == 1 { 1 } else { self.row_stride },
            if self.cols == 1 { 1 } else { self.col_stride },
        ]
    }

    /// Panics if an element lies outside `data`.
    #[inline(always)]
    fn checked(&self) -> Strided<T> {
        let Self {
            rows,
            cols,
            row_stride,
            col_stride,
            ..
        } = *self;
        if rows > 0 && cols > 0 {
            let last = (rows - 1)
                .saturating_mul(row_stride)
                .saturating_add((cols - 1).saturating_mul(col_stride));
            assert!(
                last < self.data.len(),
                "matmul: a {rows}x{cols} matrix with strides {row_stride} and {col_stride} \
                 does not fit {} elements",
                self.data.len()
            );
        }
        Strided::new(self.data.as_ptr(), self.strides())
    }
}

/// What [`matmul`] adds to the product.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue<'a, T> {
    /// Adds the output's current values. Needs [`Dst::Init`].
    pub accumulate: bool,
    /// Adds one value per column.
    pub bias: Option<&'a [T]>,
}

/// How many elements of scratch [`matmul`] needs for operands of these shapes and strides.
///
/// It is 0 for small and thin products, and never much more than 256 KiB.
#[inline]
pub fn matmul_scratch<T: Float>(a: &Matrix<'_, T>, b: &Matrix<'_, T>) -> usize {
    if plan::fits_the_stack::<T>(a.rows.max(b.cols), a.cols) {
        return 0;
    }
    (T::float_kernels().matmul_scratch)(a, b)
}

/// Writes `a · b`, plus the epilogue, to the row-major `out`. It uses under 100 KiB of stack.
///
/// # Panics
/// If the shapes and lengths do not fit together, `scratch` is shorter than
/// [`matmul_scratch`], or an accumulating product is given [`Dst::Uninit`].
#[inline]
pub fn matmul<'o, T: Float>(
    a: Matrix<'_, T>,
    b: Matrix<'_, T>,
    epilogue: Epilogue<'_, T>,
    mut out: Dst<'o, T>,
    scratch: &mut [MaybeUninit<T>],
) -> &'o mut [T] {
    (T::float_kernels().matmul)(&a, &b, &epilogue, out.reborrow(), scratch);
    // SAFETY: the kernel has written every element, or panicked.
    unsafe { out.assume_init() }
}

/// A pointer with two strides. Whoever holds one knows its extent.
#[derive(Clone, Copy)]
struct Strided<T> {
    start: *const T,
    row: usize,
    col: usize,
}

impl<T> Strided<T> {
    #[inline(always)]
    fn new(start: *const T, [row, col]: [usize; 2]) -> Self {
        Self { start, row, col }
    }

    #[inline(always)]
    fn at(&self, row: usize, col: usize) -> *const T {
        let offset = row
            .wrapping_mul(self.row)
            .wrapping_add(col.wrapping_mul(self.col));
        self.start.wrapping_add(offset)
    }

    /// The part whose first element is `(row, col)`.
    #[inline(always)]
    fn from(&self, row: usize, col: usize) -> Self {
        Self::new(self.at(row, col), [self.row, self.col])
    }

    #[inline(always)]
    fn transposed(&self) -> Self {
        Self::new(self.start, [self.col, self.row])
    }

    #[inline(always)]
    fn cast<U>(&self) -> Strided<U> {
        Strided::new(self.start.cast(), [self.row, self.col])
    }
}

/// A product in raw parts.
///
/// A task is *valid* if `a` is readable as `rows × depth`, `b` as `depth × cols` and, if
/// `biased` is set, `bias` as `rows × cols`; and if `out` is writable as `rows × cols`,
/// overlaps nothing, and is initialised if `accumulate` is set.
#[derive(Clone, Copy)]
struct Task<T, B = T> {
    rows: usize,
    depth: usize,
    cols: usize,
    a: Strided<T>,
    b: Strided<B>,
    out: Strided<T>,
    bias: Strided<T>,
    biased: bool,
    accumulate: bool,
}

impl<T: Float> Task<T> {
    /// The same work, as `outᵀ = bᵀ · aᵀ`.
    #[inline(always)]
    fn transposed(&self) -> Self {
        Self {
            rows: self.cols,
            cols: self.rows,
            a: self.b.transposed(),
            b: self.a.transposed(),
            out: self.out.transposed(),
            bias: self.bias.transposed(),
            ..*self
        }
    }
}

impl<T: Float, B: Element> Task<T, B> {
    /// The same task with another `b`, such as a packed copy.
    #[inline(always)]
    fn with_b<C>(&self, b: Strided<C>) -> Task<T, C> {
        Task {
            rows: self.rows,
            depth: self.depth,
            cols: self.cols,
            a: self.a,
            b,
            out: self.out,
            bias: self.bias,
            biased: self.biased,
            accumulate: self.accumulate,
        }
    }

    /// This task, unless `b` has to be widened.
    #[inline(always)]
    fn plain(&self) -> Option<&Task<T>> {
        // SAFETY: no two element types have one `DTYPE`, so this is a cast to the same type.
        (B::DTYPE == T::DTYPE).then(|| unsafe { &*std::ptr::from_ref(self).cast() })
    }

    /// The work for a rectangle of the output.
    #[inline(always)]
    fn part(&self, rows: Range<usize>, cols: Range<usize>) -> Self {
        Self {
            rows: rows.len(),
            cols: cols.len(),
            a: self.a.from(rows.start, 0),
            b: self.b.from(0, cols.start),
            out: self.out.from(rows.start, cols.start),
            bias: self.bias.from(rows.start, cols.start),
            ..*self
        }
    }

    /// The work for a range of the depth, which adds to that of the ranges before it.
    #[inline(always)]
    fn depth_block(&self, depth: Range<usize>) -> Self {
        Self {
            depth: depth.len(),
            a: self.a.from(0, depth.start),
            b: self.b.from(depth.start, 0),
            biased: self.biased && depth.start == 0,
            accumulate: self.accumulate || depth.start > 0,
            ..*self
        }
    }

    /// As [`depth_block`](Self::depth_block), for every `step`th place in depth from `first` on, which is below `step`.
    #[inline(always)]
    fn strided_depth(&self, first: usize, step: usize) -> Self {
        let mut part = self.depth_block(first..self.depth);
        part.depth = part.depth.div_ceil(step);
        part.a.col = part.a.col.wrapping_mul(step);
        part.b.row = part.b.row.wrapping_mul(step);
        part
    }

    /// Writes one element of the product, with the epilogue.
    ///
    /// # Safety
    /// The task is valid and has such an element.
    #[inline(always)]
    unsafe fn put(&self, row: usize, col: usize, value: T) {
        // SAFETY: the caller vouches for the element.
        unsafe { self.put_column([row, 0], col, [value]) }
    }

    /// As [`put`](Self::put), for rows from `first` on and so far `apart`. It tests the epilogue once.
    ///
    /// # Safety
    /// The task is valid and has these elements.
    #[inline(always)]
    unsafe fn put_column<const ROWS: usize>(
        &self,
        [first, apart]: [usize; 2],
        col: usize,
        mut values: [T; ROWS],
    ) {
        // SAFETY: by the task's validity.
        unsafe {
            for (is_added, from) in [(self.biased, self.bias), (self.accumulate, self.out)] {
                if is_added {
                    for (row, value) in values.iter_mut().enumerate() {
                        *value = *value + *from.at(first + row * apart, col);
                    }
                }
            }
            for (row, value) in values.into_iter().enumerate() {
                *self.out.at(first + row * apart, col).cast_mut() = value;
            }
        }
    }
}

#[inline(always)]
fn plan<S: FloatSimd, B>(a: &Matrix<'_, S::Scalar>, b: &Matrix<'_, B>) -> MatmulPlan {
    MatmulPlan::new::<S>(ProductShape {
        rows: a.rows,
        depth: a.cols,
        cols: b.cols,
        a: a.strides(),
        b: b.strides(),
        widened: size_of::<B>() < size_of::<S::Scalar>(),
    })
}

pub(crate) fn scratch_kernel<S: FloatSimd, B>(
    a: &Matrix<'_, S::Scalar>,
    b: &Matrix<'_, B>,
) -> usize {
    plan::<S, B>(a, b).method.scratch::<S>()
}

pub(crate) fn matmul_kernel<S: FloatSimd, B: Element>(
    a: &Matrix<'_, S::Scalar>,
    b: &Matrix<'_, B>,
    epilogue: &Epilogue<'_, S::Scalar>,
    mut out: Dst<'_, S::Scalar>,
    scratch: &mut [MaybeUninit<S::Scalar>],
) {
    let (rows, depth, cols) = (a.rows, a.cols, b.cols);
    assert!(
        b.rows == depth && rows.checked_mul(cols) == Some(out.len()),
        "matmul: {rows}x{depth} times {}x{cols} does not give {} elements",
        b.rows,
        out.len()
    );
    assert!(
        out.is_init() || !epilogue.accumulate,
        "matmul: accumulating needs Dst::Init"
    );
    assert!(
        epilogue.bias.is_none_or(|bias| bias.len() == cols),
        "matmul: the bias needs one value per column"
    );
    let mut task = Task {
        rows,
        depth,
        cols,
        a: a.checked(),
        b: b.checked(),
        out: Strided::new(out.as_mut_ptr(), [cols, 1]),
        bias: Strided::new(epilogue.bias.unwrap_or_default().as_ptr(), [0, 1]),
        biased: epilogue.bias.is_some(),
        accumulate: epilogue.accumulate,
    };
    let mut plan = plan::<S, B>(a, b);
    let needed = plan.method.scratch::<S>();
    assert!(
        scratch.len() >= needed,
        "matmul: {needed} elements of scratch are needed, but {} were given",
        scratch.len()
    );
    if let Some(plain) = task.plain() {
        // SAFETY: the checks above make the task valid.
        if unsafe { sparse::suits::<S>(plain) } {
            plan.method = MatmulMethod::Sparse;
        } else if plan.transposed {
            let flipped = plain.transposed();
            task = flipped.with_b(flipped.b.cast());
        }
    }
    // SAFETY: the checks above make the task valid, and the plan is for its shape and strides.
    unsafe {
        if Team::suits(cost(rows, depth, cols)) {
            share::run::<S, B>(&task, &plan.method, scratch);
        } else {
            plan.method.run::<S, B>(&task, scratch);
        }
    }
}

impl MatmulMethod {
    #[inline(always)]
    fn scratch<S: FloatSimd>(&self) -> usize {
        match self {
            Self::Blocked(blocks) => blocks.scratch::<S>(),
            _ => 0,
        }
    }

    /// # Safety
    /// The task is valid, and this method was planned for it or for one that it is a part of.
    #[inline(always)]
    unsafe fn run<S: FloatSimd, B: Element>(
        &self,
        task: &Task<S::Scalar, B>,
        scratch: &mut [MaybeUninit<S::Scalar>],
    ) {
        let plain = || task.plain().expect("the plan knows the type of `b`");
        // SAFETY: the caller vouches for the task and the plan.
        unsafe {
            match self {
                Self::Empty => {
                    for index in 0..task.rows * task.cols {
                        task.put(index / task.cols, index % task.cols, Element::ZERO);
                    }
                }
                Self::Dots => dots::run(S::new(), plain()),
                Self::Tiny => tiny::run(S::new(), plain()),
                Self::Sparse => sparse::run(S::new(), plain()),
                Self::FewDots | Self::FewSums => {
                    // The constant condition keeps them from being compiled for `f64`.
                    if const { !S::Scalar::IS_SINGLE } {
                        unreachable!("only `f32` has these methods");
                    } else if matches!(self, Self::FewDots) {
                        few_rows::dots(S::new(), task);
                    } else {
                        few_rows::sums(S::new(), task);
                    }
                }
                Self::Blocked(blocks) => blocked::run(S::new(), task, blocks, scratch),
            }
        }
    }
}
