//! Functions of one element. Their values and gradients are defined in `ndspace-ops`.

use ndspace_array::raw::{self, Keeps, Unary, for_each_unary};

use crate::{
    Array, Float, Result,
    autograd::{Backward, Forward, Op, Var},
};

struct Function(Unary);

impl<T: Float> Op<1, T> for Function {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], pass: &mut Forward<'s>) -> Result<Array<'s, T>> {
        let y = raw::unary(self.0, x)?;
        pass.save(if self.0.keeps() == Keeps::Input {
            x
        } else {
            &y
        });
        Ok(y)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let dx = raw::unary_grad(self.0, pass.saved()?, dy)?;
        pass.give(0, dx)
    }
}

macro_rules! methods {
    ($($(#[$doc:meta])* $variant:ident $method:ident;)*) => {
        impl<T: Float> Var<'_, T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(&self) -> Result<Self> {
                Function(Unary::$variant).apply([self])
            }
        )*}
    };
}
for_each_unary!(methods);
