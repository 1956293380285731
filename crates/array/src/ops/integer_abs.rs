//! The absolute value of integers.

use ndspace_arena::Result;
use ndspace_ops::{Binary, Number};

use super::elementwise::binary;
use crate::{Array, backend::integer_abs::IntegerAbsCall, context::OpContext};

/// Gives arrays of integers the `abs` that arrays of floats have by themselves. It is in the prelude.
pub trait IntegerAbs: Sized + SealedIntegerAbs {
    /// The absolute value of each element. The lowest value of a signed type wraps to itself.
    #[track_caller]
    fn abs(&self) -> Result<Self>;
}

pub trait SealedIntegerAbs {}

macro_rules! integers {
    ($($($type:ty),*: |$x:ident| $abs:expr;)*) => {$($(
        impl SealedIntegerAbs for Array<'_, $type> {}

        impl IntegerAbs for Array<'_, $type> {
            fn abs(&self) -> Result<Self> {
                let $x = self;
                $abs
            }
        }
    )*)*};
}
integers! {
    u8, u32: |x| x.copy();
    i32, i64: |x| match x.is_on_host() {
        true => abs_on_host(x),
        false => binary(Binary::Maximum, binary(Binary::Sub, 0, x)?, x),
    };
}

#[track_caller]
fn abs_on_host<'s, T: Number>(x: &Array<'s, T>) -> Result<Array<'s, T>> {
    let context = OpContext::of("abs", x);
    context.compute(x.dims(), |out| {
        let x = x.as_view();
        context.run(IntegerAbsCall { x, out })
    })
}
