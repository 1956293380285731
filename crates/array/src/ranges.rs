//! Constructors of evenly spaced numbers, and of the identity matrix.

use std::hint::select_unpredictable;

use ndspace_arena::{Result, Scope};
use ndspace_ops::{DType, Element, Float, Number};

use crate::{Array, bail, context::OpContext};

impl<T: Element> Array<'static, T> {
    /// The identity matrix of `size` rows, on the heap.
    #[doc(alias = "identity")]
    #[track_caller]
    pub fn eye(size: usize) -> Result<Self> {
        OpContext::heap("eye").eye(size)
    }
}

impl<'s, T: Element> Array<'s, T> {
    /// [`eye`](Array::eye), in `scope`.
    #[track_caller]
    pub fn eye_in(size: usize, scope: &'s Scope) -> Result<Self> {
        OpContext::scope("eye_in", scope).eye(size)
    }
}

impl<T: Number> Array<'static, T> {
    /// `start`, `start + step` and so on, for as long as that is short of `end`, on the heap. It is
    /// empty if the step leads away from `end`. A step of 0, an infinity or a NaN is an error.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// assert_eq!(Array::arange(5, 0, -2)?.to_vec()?, [5, 3, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn arange(start: T, end: T, step: T) -> Result<Self> {
        OpContext::heap("arange").arange(start, end, step)
    }
}

impl<'s, T: Number> Array<'s, T> {
    /// [`arange`](Array::arange), in `scope`.
    #[track_caller]
    pub fn arange_in(start: T, end: T, step: T, scope: &'s Scope) -> Result<Self> {
        OpContext::scope("arange_in", scope).arange(start, end, step)
    }
}

impl<T: Float> Array<'static, T> {
    /// `count` evenly spaced numbers, on the heap. The first is exactly `start`, and the last of two
    /// or more exactly `end`. An infinity or a NaN is an error.
    #[track_caller]
    pub fn linspace(start: T, end: T, count: usize) -> Result<Self> {
        OpContext::heap("linspace").linspace(start, end, count)
    }
}

impl<'s, T: Float> Array<'s, T> {
    /// [`linspace`](Array::linspace), in `scope`.
    #[track_caller]
    pub fn linspace_in(start: T, end: T, count: usize, scope: &'s Scope) -> Result<Self> {
        OpContext::scope("linspace_in", scope).linspace(start, end, count)
    }
}

impl<'s> OpContext<'s> {
    fn eye<T: Element>(&self, size: usize) -> Result<Array<'s, T>> {
        crate::geometry::Shape::new(self.op, &[size, size])?;
        let mut flat = self.full(&[size * size], T::ZERO)?;
        flat.view_mut()?
            .slice_step(0, .., size as isize + 1)?
            .assign(T::ONE)?;
        flat.reshape([size, size])
    }

    fn arange<T: Number>(&self, start: T, end: T, step: T) -> Result<Array<'s, T>> {
        let [first, limit, stride] = [start, end, step].map(T::to_f64);
        if stride == 0.0 || ![first, limit, stride].iter().all(|x| x.is_finite()) {
            bail!(
                Argument,
                "{}: cannot go from {start} to {end} in steps of {step}; all must be finite, and the step not 0",
                self.op
            );
        }
        if !matches!(T::DTYPE, DType::F32 | DType::F64) {
            let [first, limit, stride] = [start, end, step].map(T::cast::<i64>);
            let distance = (i128::from(limit) - i128::from(first)) * i128::from(stride.signum());
            let count = (distance.max(0) as u128).div_ceil(stride.unsigned_abs().into());
            return self.generate(&[usize::try_from(count).unwrap_or(usize::MAX)], |i| {
                first.wrapping_add(stride.wrapping_mul(i as i64)).cast()
            });
        }
        let mut count = ((limit - first) / stride).ceil() as usize;
        // Rounding must not bring the last number up to `end`, as it would for 0.3 in steps of 0.1.
        let last = T::from_f64(first + stride * (count as f64 - 1.0)).to_f64();
        if count > 1 && (limit - last) * stride.signum() <= 0.0 {
            count -= 1;
        }
        self.steps(count, |i| first + stride * i)
    }

    fn linspace<T: Float>(&self, start: T, end: T, count: usize) -> Result<Array<'s, T>> {
        let (first, last, gaps) = (start.to_f64(), end.to_f64(), (count.max(2) - 1) as f64);
        if !(first.is_finite() && last.is_finite()) {
            bail!(
                Argument,
                "{}: cannot go from {start} to {end}; both must be finite",
                self.op
            );
        }
        // Each half counts from its own end, and halving first avoids an overflow.
        let half_step = (last / 2.0 - first / 2.0) / gaps;
        self.steps(count, move |i| {
            // Without a branch, the loop is vectorised.
            let is_early = 2.0 * i <= gaps;
            let base = select_unpredictable(is_early, first, last);
            let steps = i - select_unpredictable(is_early, 0.0, gaps);
            base + half_step * (2.0 * steps)
        })
    }

    /// `value` of 0, 1, 2 and so on.
    fn steps<T: Element>(&self, count: usize, value: impl Fn(f64) -> f64) -> Result<Array<'s, T>> {
        // Only 32-bit integers become floats a vector at a time.
        match i32::try_from(count) {
            Ok(_) => self.generate(&[count], |i| T::from_f64(value((i as i32).into()))),
            Err(_) => self.generate(&[count], |i| T::from_f64(value(i as f64))),
        }
    }
}
