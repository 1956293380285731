//! Comparisons of whole arrays, as tests need them.

use ndspace_arena::Result;
use ndspace_ops::{Element, Float};

use super::operators::or_panic;
use crate::{Array, bail};

/// Arrays are equal if their shapes and elements are, whatever their homes, strides and devices.
/// NaN equals nothing. For a mask, see [`Array::equal`].
///
/// # Panics
///
/// If a GPU cannot be read.
impl<T: Element> PartialEq<Array<'_, T>> for Array<'_, T> {
    #[track_caller]
    fn eq(&self, other: &Array<'_, T>) -> bool {
        self.dims() == other.dims() && or_panic(all_pairs(self, other, |a, b| a == b))
    }
}

impl<T: Float> Array<'_, T> {
    /// Whether each element is within `atol + rtol * |expected|` of its partner in `expected`, as in
    /// NumPy's `allclose`. NaN is close to nothing, and an infinity only to itself.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let x = Array::from_slice([2], &[0.1f32, 100.0])?;
    /// assert!(x.ln()?.exp()?.all_close(&x, 1e-5, 1e-8)?);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the shapes differ: nothing is broadcast. The devices may differ.
    #[doc(alias("allclose", "abs_diff_eq"))]
    pub fn all_close(&self, expected: &Array<'_, T>, rtol: f64, atol: f64) -> Result<bool> {
        if self.dims() != expected.dims() {
            bail!(
                Shape,
                "all_close: shapes {:?} and {:?} differ",
                self.shape(),
                expected.shape()
            );
        }
        all_pairs(self, expected, |a, b| {
            let (a, b) = (a.to_f64(), b.to_f64());
            a == b || a.is_finite() && b.is_finite() && (a - b).abs() <= atol + rtol * b.abs()
        })
    }
}

/// Whether `holds` for each pair of elements of two arrays of one shape.
fn all_pairs<T: Element>(
    a: &Array<'_, T>,
    b: &Array<'_, T>,
    holds: impl Fn(T, T) -> bool,
) -> Result<bool> {
    Ok(if a.is_on_host() && b.is_on_host() {
        a.iter()?.zip(b.iter()?).all(|(a, b)| holds(a, b))
    } else {
        std::iter::zip(a.to_vec()?, b.to_vec()?).all(|(a, b)| holds(a, b))
    })
}
