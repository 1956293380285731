//! From an element type as a value to code for that type: `with_float!(dtype, T => body)`.
//!
//! The body is compiled once for each type of the list, so take the shortest list that will do.

macro_rules! with_one_of {
    ([$($variant:ident $type:ty),*], $dtype:expr, $name:ident => $body:expr) => {
        match $dtype {
            $(ndspace_ops::DType::$variant => {
                type $name = $type;
                $body
            })*
            other => $crate::backend::by_type::no_kernel(other),
        }
    };
}

macro_rules! with_float {
    ($($rest:tt)*) => { with_one_of!([F32 f32, F64 f64], $($rest)*) };
}

macro_rules! with_half {
    ($($rest:tt)*) => { with_one_of!([F16 ndspace_ops::f16, BF16 ndspace_ops::bf16], $($rest)*) };
}

macro_rules! with_number {
    ($($rest:tt)*) => {
        with_one_of!([F32 f32, F64 f64, U8 u8, I32 i32, U32 u32, I64 i64], $($rest)*)
    };
}

macro_rules! with_element {
    ($($rest:tt)*) => {
        with_one_of!(
            [
                F32 f32, F64 f64, U8 u8, I32 i32, U32 u32, I64 i64, Bool bool,
                F16 ndspace_ops::f16, BF16 ndspace_ops::bf16
            ],
            $($rest)*
        )
    };
}

/// For the types that `Elements::as_bits` gives.
macro_rules! with_bits {
    ($($rest:tt)*) => {
        with_one_of!([U32 u32, I64 i64, U8 u8, Bool bool, BF16 ndspace_ops::bf16], $($rest)*)
    };
}

#[cold]
pub(super) fn no_kernel(dtype: ndspace_ops::DType) -> ! {
    unreachable!("the op's bounds keep {dtype} from this kernel")
}
