//! Tables of compiled kernels, one per element type and instruction set.
//!
//! The public functions are generic, but only look a kernel up here. So the kernels are
//! compiled once, in this crate and at its optimisation level. The two tables in this file hang on
//! the element types. Any other file declares its own with [`kernel_table!`].

use crate::image::ImageKernels;
use crate::operand::Out;
use crate::simd::{FloatScalar, FloatSimd, Portable, Scalar, Simd};
use crate::softmax::{self, RowPass};
use crate::{
    AdamStep, Binary, Dst, Epilogue, Extreme, Matrix, Reduce, SgdStep, Src, Unary, formula, matmul,
    optim, reduce,
};

/// The kernels that every [`Number`](crate::Number) has.
#[derive(Debug)]
#[allow(clippy::type_complexity)]
pub struct NumberKernels<T> {
    pub(crate) binary: fn(Binary, &[Src<'_, T>; 2], Dst<'_, T>),
    pub(crate) reduce: fn(Reduce, &[T], [usize; 3], Out<'_, T>),
    pub(crate) reduce_spaced_rows: fn(Reduce, &[T], [usize; 2], Out<'_, T>),
    pub(crate) arg_reduce: fn(Extreme, &[T], [usize; 3], Out<'_, u32>),
}

impl<T> NumberKernels<T> {
    const fn of<S: FloatSimd<Scalar = T>>() -> Self {
        Self {
            binary: formula::binary_kernel::<S>,
            reduce: reduce::reduce_kernel::<S>,
            reduce_spaced_rows: reduce::spaced_rows_kernel::<S>,
            arg_reduce: reduce::arg_reduce_kernel::<S>,
        }
    }

    const fn of_integers<S: Simd<Scalar = T>>() -> Self
    where
        T: Scalar,
    {
        Self {
            binary: formula::binary_kernel::<S>,
            reduce: reduce::integer::reduce_kernel,
            reduce_spaced_rows: reduce::integer::spaced_rows_kernel,
            arg_reduce: reduce::integer::arg_reduce_kernel,
        }
    }
}

/// The kernels that only a [`Float`](crate::Float) has.
#[derive(Debug)]
#[allow(clippy::type_complexity)]
pub struct FloatKernels<T> {
    pub(crate) unary: fn(Unary, &[Src<'_, T>; 1], Dst<'_, T>),
    pub(crate) unary_grad: fn(Unary, &[Src<'_, T>; 2], Dst<'_, T>),
    pub(crate) pow: fn(&[Src<'_, T>; 2], Dst<'_, T>),
    pub(crate) mul_add: fn(&[Src<'_, T>; 3], Dst<'_, T>),
    pub(crate) dot: fn(&[T], &[T]) -> T,
    pub(crate) softmax: fn(&[T], usize, RowPass<'_, T>, Option<Out<'_, T>>),
    pub(crate) image: ImageKernels<T>,
    pub(crate) adam: fn(&AdamStep, &mut [T], &[T], &mut [T], &mut [T]),
    pub(crate) sgd: fn(&SgdStep, &mut [T], &[T], Option<&mut [T]>),
    pub(crate) matmul_scratch: fn(&Matrix<'_, T>, &Matrix<'_, T>) -> usize,
    pub(crate) matmul: fn(&Matrix<'_, T>, &Matrix<'_, T>, &Epilogue<'_, T>, Dst<'_, T>, Out<'_, T>),
}

impl<T> FloatKernels<T> {
    const fn of<S: FloatSimd<Scalar = T>>() -> Self
    where
        T: FloatScalar,
    {
        Self {
            unary: formula::unary_kernel::<S>,
            unary_grad: formula::unary_grad_kernel::<S>,
            pow: formula::pow_kernel::<S>,
            mul_add: formula::mul_add_kernel::<S>,
            dot: reduce::dot_kernel::<S>,
            softmax: softmax::softmax_kernel::<S>,
            image: ImageKernels::of::<S>(),
            adam: optim::adam_kernel::<S>,
            sgd: optim::sgd_kernel::<S>,
            matmul_scratch: matmul::scratch_kernel::<S, T>,
            matmul: matmul::matmul_kernel::<S, T>,
        }
    }
}

/// Seals [`Number`](crate::Number).
pub trait HasNumberKernels: Sized + 'static {
    /// The table for the active instruction set.
    #[doc(hidden)]
    fn number_kernels() -> &'static NumberKernels<Self>;
}

/// Seals [`Float`](crate::Float).
pub trait HasFloatKernels: Sized + 'static {
    /// The table for the active instruction set.
    #[doc(hidden)]
    fn float_kernels() -> &'static FloatKernels<Self>;
}

/// A reference to the `$table` of one instruction set. It is a `static`, since a constant would be
/// compiled again by each crate that uses it.
macro_rules! table {
    ($table:ident<$type:ty>, $simd:ty) => {{
        static TABLE: $table<$type> = $table::of::<$simd>();
        &TABLE
    }};
}
pub(crate) use table;

macro_rules! active_table {
    ($table:ident<$type:ty>) => {{
        use $crate::{Isa, simd};
        match Isa::active() {
            #[cfg(feature = "emulate-avx512")]
            Isa::Avx512 => $crate::kernels::table!($table<$type>, simd::Portable<$type, { 64 / size_of::<$type>() }, 4>),
            #[cfg(all(target_arch = "x86_64", not(feature = "emulate-avx512")))]
            Isa::Avx512 => $crate::kernels::table!($table<$type>, simd::avx512::Avx512<$type>),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => $crate::kernels::table!($table<$type>, simd::avx2::Avx2<$type>),
            #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
            Isa::Neon => $crate::kernels::table!($table<$type>, simd::neon::Neon<$type>),
            _ => $crate::kernels::table!($table<$type>, simd::Portable<$type, { 16 / size_of::<$type>() }>),
        }
    }};
}
pub(crate) use active_table;

/// Declares a table of kernels for floats, in the file that holds them. `T` names the element type
/// and `S` the instruction set. `Table::<T>::active()` gives the table that this process uses.
///
/// ```text
/// kernel_table! {
///     struct Table<T, S> {
///         scale: fn(&mut [T], T) = scale_kernel::<S>,
///     }
/// }
/// ```
macro_rules! kernel_table {
    (struct $table:ident<$t:ident, $s:ident> { $($name:ident: $type:ty = $kernel:expr,)* }) => {
        #[allow(clippy::type_complexity)]
        struct $table<$t> {
            $($name: $type,)*
        }

        impl<$t: $crate::simd::FloatScalar> $table<$t> {
            #[allow(clippy::extra_unused_type_parameters)]
            const fn of<$s: $crate::simd::FloatSimd<Scalar = $t>>() -> Self {
                Self { $($name: $kernel,)* }
            }
        }

        impl<$t: $crate::Float> $table<$t> {
            #[inline]
            fn active() -> &'static Self {
                // The optimiser knows the type, and drops both tests.
                let table: &'static dyn std::any::Any = match $t::DTYPE {
                    $crate::DType::F32 => $crate::kernels::active_table!($table<f32>) as &$table<f32>,
                    _ => $crate::kernels::active_table!($table<f64>) as &$table<f64>,
                };
                table.downcast_ref().expect("there are two types of float")
            }
        }
    };
}
pub(crate) use kernel_table;

macro_rules! floats {
    ($($type:ty),*) => {$(
        impl HasNumberKernels for $type {
            #[inline]
            fn number_kernels() -> &'static NumberKernels<Self> {
                active_table!(NumberKernels<$type>)
            }
        }

        impl HasFloatKernels for $type {
            #[inline]
            fn float_kernels() -> &'static FloatKernels<Self> {
                active_table!(FloatKernels<$type>)
            }
        }
    )*};
}

/// Two of the baseline's vectors, where that many lanes are allowed.
const fn integer_lanes(size: usize) -> usize {
    if size == 1 { 16 } else { 32 / size }
}

// Integers hold labels, indices and pixels. They get no copy for AVX-512, which keeps this crate's
// build short, and bytes none for AVX2, whose vectors would have too many lanes.
macro_rules! integers {
    ($($type:ty),*) => {$(
        impl HasNumberKernels for $type {
            #[inline]
            fn number_kernels() -> &'static NumberKernels<Self> {
                const LANES: usize = integer_lanes(size_of::<$type>());
                #[cfg(target_arch = "x86_64")]
                if crate::simd::uses_avx2() {
                    static TABLE: NumberKernels<$type> =
                        NumberKernels::of_integers::<Portable<$type, LANES, 2, { size_of::<$type>() > 1 }>>();
                    return &TABLE;
                }
                static TABLE: NumberKernels<$type> = NumberKernels::of_integers::<Portable<$type, LANES>>();
                &TABLE
            }
        }
    )*};
}

floats!(f32, f64);
integers!(u8, i32, u32, i64);
