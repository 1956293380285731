use std::f64::consts::TAU;

use ndspace_arena::{Result, Scope};
use ndspace_ops::{DType, Float};
use rand_xoshiro::{
    Xoshiro256PlusPlus,
    rand_core::{Rng as _, SeedableRng},
};

use crate::{Array, context::OpContext, ziggurat::Ziggurat};

/// A seeded source of random numbers (xoshiro256++). It is not for secrets.
///
/// A seed gives the same numbers on every device and in every release.
///
/// ```
/// # use {ndspace_arena::*, ndspace_array::*};
/// let rng = &mut Rng::seed(7);
/// let noise: Array = Array::randn([2, 3], rng)?;
/// assert!(rng.below(6) < 6);
/// assert_eq!(noise, Array::randn([2, 3], &mut Rng::seed(7))?);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rng(Xoshiro256PlusPlus);

impl Rng {
    /// The generator for `seed`.
    pub fn seed(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// One of many independent generators for `seed`, such as one per epoch.
    pub fn stream(seed: u64, stream: u64) -> Self {
        Self::seed(Self::seed(seed).next_u64().wrapping_add(stream))
    }

    /// 64 random bits.
    #[inline]
    pub fn next_u64(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// A number from `0..end`, or 0 if that is empty.
    pub fn below(&mut self, end: usize) -> usize {
        ((u128::from(self.next_u64()) * end as u128) >> 64) as usize
    }

    /// A number drawn evenly from `[0, 1)`.
    pub fn uniform<T: Float>(&mut self) -> T {
        // No more bits than `T` holds, or rounding could give 1.
        let bits = if T::DTYPE == DType::F32 {
            f32::MANTISSA_DIGITS
        } else {
            f64::MANTISSA_DIGITS
        };
        T::from_f64((self.next_u64() >> (64 - bits)) as f64 / (1u64 << bits) as f64)
    }

    /// A number from the standard normal distribution.
    pub fn normal<T: Float>(&mut self) -> T {
        let radius = (-2.0 * (1.0 - self.uniform::<f64>()).ln()).sqrt();
        T::from_f64(radius * (TAU * self.uniform::<f64>()).cos())
    }

    /// Puts `items` in a random order.
    pub fn shuffle<I>(&mut self, items: &mut [I]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}

impl<T: Float> Array<'static, T> {
    /// Numbers drawn evenly from `[0, 1)`, on the heap.
    #[track_caller]
    pub fn rand(shape: impl AsRef<[usize]>, rng: &mut Rng) -> Result<Self> {
        OpContext::heap("rand").generate(shape.as_ref(), |_| rng.uniform())
    }

    /// Numbers from the standard normal distribution, on the heap.
    /// [`standard_normal`](Self::standard_normal) is much faster.
    #[track_caller]
    pub fn randn(shape: impl AsRef<[usize]>, rng: &mut Rng) -> Result<Self> {
        OpContext::heap("randn").generate(shape.as_ref(), |_| rng.normal())
    }

    /// As [`randn`](Self::randn), by the much faster ziggurat method. It makes other numbers of the
    /// same seed.
    #[track_caller]
    pub fn standard_normal(shape: impl AsRef<[usize]>, rng: &mut Rng) -> Result<Self> {
        standard_normal(&OpContext::heap("standard_normal"), shape.as_ref(), rng)
    }
}

impl<'s, T: Float> Array<'s, T> {
    /// Numbers drawn evenly from `[0, 1)`, in `scope`.
    #[track_caller]
    pub fn rand_in(shape: impl AsRef<[usize]>, rng: &mut Rng, scope: &'s Scope) -> Result<Self> {
        OpContext::scope("rand_in", scope).generate(shape.as_ref(), |_| rng.uniform())
    }

    /// Numbers from the standard normal distribution, in `scope`.
    #[track_caller]
    pub fn randn_in(shape: impl AsRef<[usize]>, rng: &mut Rng, scope: &'s Scope) -> Result<Self> {
        OpContext::scope("randn_in", scope).generate(shape.as_ref(), |_| rng.normal())
    }

    /// [`standard_normal`](Array::standard_normal), in `scope`.
    #[track_caller]
    pub fn standard_normal_in(
        shape: impl AsRef<[usize]>,
        rng: &mut Rng,
        scope: &'s Scope,
    ) -> Result<Self> {
        let context = OpContext::scope("standard_normal_in", scope);
        standard_normal(&context, shape.as_ref(), rng)
    }
}

fn standard_normal<'s, T: Float>(
    context: &OpContext<'s>,
    shape: &[usize],
    rng: &mut Rng,
) -> Result<Array<'s, T>> {
    let ziggurat = Ziggurat::get();
    context.generate(shape, move |_| T::from_f64(ziggurat.sample(rng)))
}
