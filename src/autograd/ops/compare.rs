//! Comparisons. They give plain masks, which have no gradient.

use super::arithmetic::OperandValue;
use crate::{
    Array, Float, Result,
    autograd::{Var, VarOperand},
};

macro_rules! comparisons {
    ($($method:ident)*) => {
        impl<'s, T: Float> Var<'s, T> {$(
            #[doc = concat!("As [`Array::", stringify!($method), "`], for a mask that [`select`](Self::select) takes.")]
            #[track_caller]
            pub fn $method(&self, rhs: impl VarOperand<'s, T>) -> Result<Array<'s, bool>> {
                match rhs.operand_value() {
                    OperandValue::Array(rhs) => self.value().$method(rhs),
                    OperandValue::Number(rhs) => self.value().$method(rhs),
                }
            }
        )*}
    };
}
comparisons!(equal not_equal less less_equal greater greater_equal);
