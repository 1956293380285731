//! Matrix products by cuBLAS, where it is installed.
#![allow(unsafe_code)]

use std::{env, ptr, sync::Mutex};

use ndspace_arena::{Error, ErrorKind, Result};
use ndspace_ops::DType;

use crate::{
    Address,
    driver::{BlasHandle, Code, Cublas, Missing, Transpose},
    gpu::{Gpu, lock},
};

pub(crate) struct Blas {
    library: Cublas,
    handle: Mutex<BlasHandle>,
}

impl Blas {
    fn load(gpu: &Gpu) -> Result<Self, String> {
        if env::var_os("NDSPACE_CUBLAS").is_some_and(|value| value == "0") {
            return Err("NDSPACE_CUBLAS is 0".into());
        }
        let library = Cublas::load().map_err(|missing| match missing {
            Missing::Library => "it is not installed".into(),
            Missing::Symbol(name) => format!("it lacks {name}"),
        })?;
        let mut handle = ptr::null_mut();
        // SAFETY: the context is current, and the stream is never destroyed.
        let status = unsafe {
            match (library.cublasCreate_v2)(&mut handle) {
                0 => (library.cublasSetStream_v2)(handle, gpu.stream.cast()),
                failure => failure,
            }
        };
        if status != 0 {
            return Err(format!("it failed to start, with status {status}"));
        }
        let handle = Mutex::new(handle);
        Ok(Self { library, handle })
    }
}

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
}

impl Gpu {
    fn blas(&self) -> Result<Option<&Blas>> {
        if self.blas.get().is_none() {
            self.bind()?;
            let mut reason = None;
            self.blas
                .get_or_init(|| Blas::load(self).map_err(|why| reason = Some(why)).ok());
            if let Some(reason) = reason {
                tracing::info!(device = %self, reason, "matmul does not use cuBLAS");
            }
        }
        Ok(self.blas.get().and_then(Option::as_ref))
    }

    /// Whether products go to cuBLAS. The first call loads it.
    pub fn has_cublas(&self) -> Result<bool> {
        Ok(self.blas()?.is_some())
    }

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
            Some(Gemm { dims, a, b })
        };
        Ok(self.blas()?.and_then(|_| plan()))
    }

    /// How much working memory to give cuBLAS for a product of that size.
    ///
    /// It holds partial products, so a small one gets less than the amount that NVIDIA advises,
    /// and fits a small workspace.
    pub fn gemm_scratch_bytes(&self, product_bytes: usize) -> usize {
        let advised = if self.capability.0 >= 9 {
            32 << 20
        } else {
            4 << 20
        };
        product_bytes.saturating_mul(8).clamp(16 << 10, advised)
    }

    /// Queues the products, which overwrite `out` or are added to it.
    ///
    /// # Safety
    /// The operands are live floats of `dtype` on this device. `out` holds the row-major products, and it and
    /// the 256-byte aligned `scratch` are the caller's to write.
    pub unsafe fn gemm(
        &self,
        dtype: DType,
        Gemm {
            dims: [batch, m, k, n],
            a,
            b,
        }: Gemm,
        out: Address,
        accumulate: bool,
        (scratch, scratch_bytes): (Address, usize),
    ) -> Result<()> {
        self.bind()?;
        let Blas { library, handle } = self.blas()?.expect("a plan shows that it is loaded");
        let handle = lock(handle);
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
                    i64::from(m) * i64::from(n),
                    batch,
                )
            };
        }
        // SAFETY: the caller vouches for the memory. The handle forgets no scratch, but each use
        // of it sets its own first, under the lock.
        unsafe {
            self.check_blas((library.cublasSetWorkspace_v2)(
                *handle,
                scratch.pointer(),
                scratch_bytes,
            ))?;
            self.check_blas(match dtype {
                DType::F32 => run!(cublasSgemmStridedBatched),
                DType::F64 => run!(cublasDgemmStridedBatched),
                other => unreachable!("{other} is not a float"),
            })
        }
    }

    fn check_blas(&self, status: Code) -> Result<()> {
        let kind = match status {
            0 => return Ok(()),
            3 => ErrorKind::OutOfMemory,
            _ => ErrorKind::Device,
        };
        let message = format!(
            "{self}: cuBLAS failed with status {status}; set NDSPACE_CUBLAS=0 to do without it"
        );
        Err(Error::new(kind, message))
    }
}
