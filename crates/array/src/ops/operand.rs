use ndspace_arena::Result;
use ndspace_ops::Element;

use crate::{Array, backend::Input, context::OpContext, geometry::Shape};

/// The other side of an element-wise op: an `&Array`, an `Array` or a plain number.
///
/// An `Array` passed by value gives its buffer to the result where it can.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an operand for an array of `{T}`",
    label = "expected an `Array` of `{T}`, a reference to one, or a plain `{T}`",
    note = "element types are never promoted: use `cast`. A method's `Result` needs `?` first"
)]
pub trait Operand<'s, T: Element>: Sized + SealedOperand<T> {
    #[doc(hidden)]
    fn into_arg<'a>(self) -> Arg<'a, 's, T>
    where
        Self: 'a;
}

pub trait SealedOperand<T> {}

#[expect(
    missing_debug_implementations,
    reason = "not nameable outside the crate"
)]
pub enum Arg<'a, 's, T> {
    Owned(Array<'s, T>),
    Borrowed(&'a Array<'s, T>),
    Scalar(T),
}

impl<T: Element> SealedOperand<T> for T {}
impl<'s, T: Element> Operand<'s, T> for T {
    #[inline]
    fn into_arg<'a>(self) -> Arg<'a, 's, T> {
        Arg::Scalar(self)
    }
}

impl<T> SealedOperand<T> for Array<'_, T> {}
impl<'s, T: Element> Operand<'s, T> for Array<'s, T> {
    #[inline]
    fn into_arg<'a>(self) -> Arg<'a, 's, T>
    where
        Self: 'a,
    {
        Arg::Owned(self)
    }
}

impl<T> SealedOperand<T> for &Array<'_, T> {}
impl<'s, T: Element> Operand<'s, T> for &Array<'s, T> {
    #[inline]
    fn into_arg<'a>(self) -> Arg<'a, 's, T>
    where
        Self: 'a,
    {
        Arg::Borrowed(self)
    }
}

impl<'s, T: Element> Arg<'_, 's, T> {
    #[inline(always)]
    pub(crate) fn array(&self) -> Option<&Array<'s, T>> {
        match self {
            Self::Owned(array) => Some(array),
            Self::Borrowed(array) => Some(array),
            Self::Scalar(_) => None,
        }
    }

    #[inline(always)]
    pub(crate) fn input(&self) -> Input<'_> {
        match self {
            Self::Owned(array) => array.as_input(),
            Self::Borrowed(array) => array.as_input(),
            Self::Scalar(value) => Input::number(value),
        }
    }

    /// Checks that this operand can be written over an array of `shape` on the op's device.
    #[inline(always)]
    pub(crate) fn check_fits(&self, context: &OpContext<'_>, shape: &Shape) -> Result<()> {
        let Some(array) = self.array() else {
            return Ok(());
        };
        if array.dims() != shape {
            array.dims().check_broadcast_to(context.op, shape)?;
        }
        context.admit(array)
    }
}

/// The context and the shape of an element-wise result.
#[inline]
#[track_caller]
pub(crate) fn broadcast<'a, 's: 'a, A: Element, T: Element>(
    op: &'static str,
    first: &Array<'s, A>,
    rest: impl IntoIterator<Item = &'a Array<'s, T>>,
) -> Result<(OpContext<'s>, Shape)> {
    let (mut context, mut shape) = (OpContext::of(op, first), *first.dims());
    for array in rest {
        context = context.and(array)?;
        if *array.dims() != shape {
            shape = shape.broadcast(op, array.dims())?;
        }
    }
    Ok((context, shape))
}
