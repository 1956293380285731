//! Seeded inputs, and outputs that show what a kernel wrote.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use ndspace_ops::{DType, Element};

/// Defines one test per element type from a generic function.
macro_rules! test_types {
    ($function:ident: $($type:ident)*) => {
        mod $function {
            #[allow(unused_imports)]
            use ndspace_ops::{bf16, f16};
            $(#[test] fn $type() { super::$function::<$type>(); })*
        }
    };
}
pub(crate) use test_types;

/// Lengths on both sides of every vector width and block size.
pub const LENGTHS: [usize; 24] = [
    0, 1, 2, 3, 4, 5, 7, 8, 9, 10, 15, 16, 17, 31, 32, 33, 63, 64, 65, 100, 257, 1024, 1025, 5003,
];

pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self
            .0
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        self.0 ^ (self.0 >> 32)
    }

    pub fn below(&mut self, end: usize) -> usize {
        (self.bits() >> 33) as usize % end
    }

    pub fn floats<T: Element>(&mut self, len: usize, low: f64, high: f64) -> Vec<T> {
        let mut unit = || (self.bits() >> 11) as f64 / (1_u64 << 53) as f64;
        (0..len)
            .map(|_| T::from_f64(low + (high - low) * unit()))
            .collect()
    }

    /// Small whole numbers, whose sums and products are exact in any order.
    pub fn whole<T: Element>(&mut self, len: usize) -> Vec<T> {
        (0..len)
            .map(|_| (self.below(17) as i64 - 8).cast())
            .collect()
    }
}

pub fn by_precision<T: Element>(single: f64, double: f64) -> f64 {
    if T::DTYPE == DType::F32 {
        single
    } else {
        double
    }
}

pub fn epsilon<T: Element>() -> f64 {
    by_precision::<T>(f32::EPSILON.into(), f64::EPSILON)
}

pub fn smallest_normal<T: Element>() -> f64 {
    by_precision::<T>(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE)
}

/// As [`written`], for a kernel that must return just the memory that it was given.
pub fn output<T: Element>(
    len: usize,
    kernel: impl FnOnce(&mut [MaybeUninit<T>]) -> &mut [T],
) -> Vec<T> {
    written(len, |memory| {
        let start = memory.as_ptr().cast();
        let returned = kernel(memory);
        assert_eq!((returned.as_ptr(), returned.len()), (start, len));
    })
}

/// What `kernel` writes to `len` elements. One that it skips keeps a marker that fails the
/// caller's comparison, and writing past either end fails here.
pub fn written<T: Element>(len: usize, kernel: impl FnOnce(&mut [MaybeUninit<T>])) -> Vec<T> {
    const MARGIN: usize = 17;
    let marker = T::from_f64(12_345_678.5);
    let mut memory = vec![MaybeUninit::new(marker); len + 2 * MARGIN];
    kernel(&mut memory[MARGIN..][..len]);
    // SAFETY: every element started initialised, and kernels write only values.
    let memory: Vec<T> = memory
        .iter()
        .map(|value| unsafe { value.assume_init() })
        .collect();
    let mut margins = memory[..MARGIN].iter().chain(&memory[MARGIN + len..]);
    assert!(
        margins.all(|&value| value == marker),
        "wrote outside the output"
    );
    memory[MARGIN..][..len].to_vec()
}

/// Equal, where NaN equals NaN.
pub fn same<T: Element>(a: T, b: T) -> bool {
    a == b || (a.to_f64().is_nan() && b.to_f64().is_nan())
}

#[track_caller]
pub fn assert_same<T: Element>(got: &[T], want: &[T], case: impl std::fmt::Debug) {
    assert_eq!(got.len(), want.len(), "{case:?}");
    if let Some(i) = got.iter().zip(want).position(|(&a, &b)| !same(a, b)) {
        panic!("{case:?}: element {i} is {}, not {}", got[i], want[i]);
    }
}

#[track_caller]
pub fn assert_close<T: Element>(got: T, want: f64, tolerance: f64, case: impl std::fmt::Debug) {
    let got = got.to_f64();
    assert!(
        same(got, want) || (got - want).abs() <= tolerance,
        "{case:?}: {got:e}, not {want:e}"
    );
}
