//! Element-wise ops that change the element type: casts, comparisons, selection and users' closures.

use ndspace_arena::Result;
use ndspace_ops::Element;

use super::operand::{Operand, broadcast};
use crate::{
    Array,
    backend::logic::{CastCall, ClosureCall, CompareCall, Comparison, SelectCall},
    bail,
    context::OpContext,
};

macro_rules! comparisons {
    ($($symbol:literal $method:ident: $how:ident, $swapped:literal;)*) => {
        impl<'s, T: Element> Array<'s, T> {$(
            #[doc = concat!("Where `self ", $symbol, " rhs`, with broadcasting.")]
            #[track_caller]
            pub fn $method(&self, rhs: impl Operand<'s, T>) -> Result<Array<'s, bool>> {
                self.compare(stringify!($method), Comparison::$how, $swapped, rhs)
            }
        )*}
    };
}
comparisons! {
    "==" equal: Equal, false;
    "!=" not_equal: NotEqual, false;
    "<" less: Less, false;
    "<=" less_equal: LessEqual, false;
    ">" greater: Less, true;
    ">=" greater_equal: LessEqual, true;
}

impl<'s, T: Element> Array<'s, T> {
    /// The elements as another type, converted as by `as`. Anything but zero is `true`.
    /// A cast to `f16` or `bf16` goes by way of `f32`, and rounds to the nearest, with ties to even.
    #[doc(alias("astype", "to_dtype"))]
    #[track_caller]
    pub fn cast<U: Element>(&self) -> Result<Array<'s, U>> {
        let context = OpContext::of("cast", self);
        context.compute(self.dims(), |out| {
            let x = self.as_view();
            context.run(CastCall { x, out })
        })
    }

    /// How many elements equal those of `other`, which has the same shape.
    #[track_caller]
    pub fn count_equal(&self, other: &Self) -> Result<usize> {
        if self.dims() != other.dims() {
            bail!(
                Shape,
                "count_equal: shapes {:?} and {:?} differ",
                self.shape(),
                other.shape()
            );
        }
        Ok(self.equal(other)?.cast::<i64>()?.sum()? as usize)
    }

    /// `f` of each element, in one pass on the CPU.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let x = Array::from_slice([2], &[0.4f32, 1.6])?;
    /// assert_eq!(x.map(f32::round)?.to_vec()?, [0.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "mapv")]
    #[track_caller]
    pub fn map<U: Element>(&self, mut f: impl FnMut(T) -> U) -> Result<Array<'s, U>> {
        let context = OpContext::of("map", self);
        context.compute(self.dims(), |out| {
            context.run(ClosureCall {
                inputs: &[self.as_input()],
                kernel: &mut |inputs, out| {
                    let x = inputs.values(0, out.len());
                    out.write_each(|i| f(x[i]));
                },
                out,
            })
        })
    }

    /// `f` of each pair of elements, with broadcasting, in one pass on the CPU.
    #[track_caller]
    pub fn zip_map<U: Element, V: Element>(
        &self,
        other: &Array<'s, U>,
        mut f: impl FnMut(T, U) -> V,
    ) -> Result<Array<'s, V>> {
        let (context, shape) = broadcast("zip_map", self, [other])?;
        context.compute(&shape, |out| {
            context.run(ClosureCall {
                inputs: &[self.as_input(), other.as_input()],
                kernel: &mut |inputs, out| {
                    let (a, b) = (inputs.values(0, out.len()), inputs.values(1, out.len()));
                    out.write_each(|i| f(a[i], b[i]));
                },
                out,
            })
        })
    }

    #[track_caller]
    fn compare(
        &self,
        op: &'static str,
        how: Comparison,
        swapped: bool,
        rhs: impl Operand<'s, T>,
    ) -> Result<Array<'s, bool>> {
        let rhs = rhs.into_arg();
        let (context, shape) = broadcast(op, self, rhs.array())?;
        let inputs = if swapped {
            [rhs.input(), self.as_input()]
        } else {
            [self.as_input(), rhs.input()]
        };
        context.compute(&shape, |out| {
            let dtype = T::DTYPE;
            context.run(CompareCall {
                how,
                dtype,
                inputs,
                out,
            })
        })
    }
}

impl<'s> Array<'s, bool> {
    /// Whether some element is `true`.
    #[track_caller]
    pub fn any(&self) -> Result<bool> {
        self.contains(true)
    }

    /// Whether every element is `true`, which holds for an empty array.
    #[track_caller]
    pub fn all(&self) -> Result<bool> {
        Ok(!self.contains(false)?)
    }

    #[track_caller]
    fn contains(&self, value: bool) -> Result<bool> {
        if self.is_on_host() {
            return Ok(self.iter()?.any(|element| element == value));
        }
        Ok(!self.is_empty() && self.equal(value)?.cast::<u8>()?.max()? == 1)
    }

    /// `if_true` where this mask holds and `if_false` elsewhere, with broadcasting: NumPy's `where`.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let x = Array::from_slice([4], &[-1.0f32, 1.0, 2.0, 9.0])?;
    /// let inside = x.greater(0.0)? & x.less(5.0)?;
    /// assert_eq!(inside.select(&x, 0.0)?.to_vec()?, [0.0, 1.0, 2.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias("where", "masked_fill"))]
    #[track_caller]
    pub fn select<T: Element>(
        &self,
        if_true: impl Operand<'s, T>,
        if_false: impl Operand<'s, T>,
    ) -> Result<Array<'s, T>> {
        self.choose("select", if_true, if_false)
    }

    /// [`select`](Self::select), under the name that errors and recordings give it.
    #[track_caller]
    pub(super) fn choose<T: Element>(
        &self,
        op: &'static str,
        if_true: impl Operand<'s, T>,
        if_false: impl Operand<'s, T>,
    ) -> Result<Array<'s, T>> {
        let (a, b) = (if_true.into_arg(), if_false.into_arg());
        let (context, shape) = broadcast(op, self, a.array().into_iter().chain(b.array()))?;
        context.compute(&shape, |out| {
            let inputs = [self.as_input(), a.input(), b.input()];
            context.run(SelectCall { inputs, out })
        })
    }
}
