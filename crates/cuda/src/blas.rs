//! Matrix products by cuBLAS, where it is installed.
#![allow(unsafe_code)]

use ndspace_arena::Result;
use ndspace_ops::DType;

use crate::{Address, driver::Transpose, gpu::Gpu};

/// Evenly spaced matrices. Strides count elements.
#[derive(Clone, Copy, Debug)]
pub struct Stack {
    /// The first element of the first matrix.
    pub start: Address,
    /// From one matrix to the next.
    pub stride: isize,
    /// From one row to the next.
    pub row_stride: isize,
    /// From one column to the next.
    pub col_stride: isize,
}

/// An operand as cuBLAS, which is column-major, must be told of it to see its transpose.
#[derive(Clone, Copy, Debug)]
struct Factor {
    start: Address,
    transpose: Transpose,
    leading: i32,
    stride: i64,
}

impl Factor {
    fn of(stack: Stack, rows: i32, cols: i32) -> Option<Self> {
        // The distance between `lines` runs of `len` adjacent elements, if they do not overlap.
        let leading = |lines, apart, len, step| match lines {
            _ if len > 1 && step != 1 => None,
            1 => Some(len),
            _ => i32::try_from(apart).ok().filter(|&apart| apart >= len),
        };
        let (transpose, leading) = match leading(rows, stack.row_stride, cols, stack.col_stride) {
            Some(leading) => (Transpose::CUBLAS_OP_N, leading),
            None => (
                Transpose::CUBLAS_OP_T,
                leading(cols, stack.col_stride, rows, stack.row_stride)?,
            ),
        };
        let (start, stride) = (stack.start, stack.stride as i64);
        (stride >= 0).then_some(Self {
            start,
            transpose,
            leading,
            stride,
        })
    }
}

/// A batch of products that cuBLAS can compute.
#[derive(Clone, Copy, Debug)]
pub struct Gemm {
    dims: [i32; 4],
    a: Factor,
    b: Factor,
    out_stride: i64,
}

impl Gemm {
    /// Puts the products that many elements apart, instead of next to each other.
    #[must_use]
    pub fn spaced(self, out_stride: usize) -> Self {
        let out_stride = out_stride as i64;
        Self { out_stride, ..self }
    }
}

impl Gpu {
    /// The products of `batch` pairs of `m × k` and `k × n` matrices, unless cuBLAS is absent or
    /// cannot read them where they lie.
    pub fn plan_gemm(
        &self,
        [batch, m, k, n]: [usize; 4],
        a: Stack,
        b: Stack,
    ) -> Result<Option<Gemm>> {
        let plan = || {
            let fit = |dim| i32::try_from(dim).ok().filter(|&dim| dim > 0);
            let dims @ [_, m, k, n] = [fit(batch)?, fit(m)?, fit(k)?, fit(n)?];
            let (a, b) = (Factor::of(a, m, k)?, Factor::of(b, k, n)?);
            let out_stride = i64::from(m) * i64::from(n);
            Some(Gemm {
                dims,
                a,
                b,
                out_stride,
            })
        };
        Ok(self.blas()?.ok().and_then(|_| plan()))
    }

    /// Queues the products, which overwrite `out` or are added to it.
    ///
    /// # Safety
    /// The operands are live floats of `dtype` on this device. `out` holds the row-major products,
    /// and is the caller's to write.
    pub unsafe fn gemm(
        &self,
        dtype: DType,
        Gemm {
            dims: [batch, m, k, n],
            a,
            b,
            out_stride,
        }: Gemm,
        out: Address,
        accumulate: bool,
    ) -> Result<()> {
        let _current = self.bind()?;
        let blas = self.blas()?.expect("a plan shows that it is loaded");
        let (library, handle) = (&blas.library, blas.handle(self)?);
        // Row-major `a · b` is column-major `bᵀ · aᵀ`.
        macro_rules! run {
            ($function:ident) => {
                (library.$function)(
                    *handle,
                    b.transpose,
                    a.transpose,
                    n,
                    m,
                    k,
                    &1.0,
                    b.start.pointer(),
                    b.leading,
                    b.stride,
                    a.start.pointer(),
                    a.leading,
                    a.stride,
                    &u8::from(accumulate).into(),
                    out.pointer(),
                    n,
                    out_stride,
                    batch,
                )
            };
        }
        // SAFETY: the caller vouches for the memory.
        unsafe {
            self.check_blas(match dtype {
                DType::F32 => run!(cublasSgemmStridedBatched),
                DType::F64 => run!(cublasDgemmStridedBatched),
                other => unreachable!("{other} is not a float"),
            })
        }
    }
}
