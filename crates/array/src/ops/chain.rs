//! Methods that consume their array, so that a chain of them keeps no temporaries.

use ndspace_arena::Result;
use ndspace_ops::{Element, Float, Unary};

use super::elementwise::unary;
use crate::Array;

/// Calls a macro with the variant, the method and the consuming method of every unary op.
#[doc(hidden)]
#[macro_export]
macro_rules! for_each_consuming {
    ($callback:ident) => {
        $callback! {
            Relu relu into_relu;
            Neg negative into_negative;
            Abs abs into_abs;
            Sign sign into_sign;
            Floor floor into_floor;
            Ceil ceil into_ceil;
            Sqrt sqrt into_sqrt;
            Square square into_square;
            Recip recip into_recip;
            Exp exp into_exp;
            Ln ln into_ln;
            Sin sin into_sin;
            Cos cos into_cos;
            Tanh tanh into_tanh;
            Sigmoid sigmoid into_sigmoid;
            Erf erf into_erf;
            Gelu gelu into_gelu;
            GeluTanh gelu_tanh into_gelu_tanh;
            Swish swish into_swish;
            Rsqrt rsqrt into_rsqrt;
            Expm1 expm1 into_expm1;
            Log1p log1p into_log1p;
            Softplus softplus into_softplus;
        }
    };
}

macro_rules! methods {
    ($($variant:ident $method:ident $consuming:ident;)*) => {
        const _: () = assert!([$(Unary::$variant),*].len() == Unary::ALL.len(), "list every op");

        impl<T: Float> Array<'_, T> {$(
            #[doc = concat!("[`", stringify!($method), "`](Self::", stringify!($method), "), ")]
            #[doc = "in place unless the buffer is shared. See [`then`](Self::then)."]
            #[track_caller]
            pub fn $consuming(self) -> Result<Self> {
                unary(Unary::$variant, self)
            }
        )*}
    };
}
for_each_consuming!(methods);

impl<T: Element> Array<'_, T> {
    /// Applies `op`, and then drops this array.
    ///
    /// Rust keeps a temporary until its statement ends, so `x.exp()?.sqrt()?.matmul(&w)?` has all
    /// three results alive at once. A chain of `into_` methods, operators on values and `then` frees
    /// each result when the next is made, and the first two work in place.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let workspace = Workspace::new(&Config::learning())?;
    /// workspace.scoped(|scope| {
    ///     let x = Array::full_in([1024], 0.5f32, scope)?;
    ///     (x.into_exp()?.into_sqrt()? + 1.0).then(|x| x.softmax(0))?.into_ln()?.sum()
    /// })?;
    /// assert_eq!(workspace.stats().peak_live_bytes, 2 * 4096);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "pipe")]
    #[inline]
    pub fn then<R>(self, op: impl FnOnce(&Self) -> Result<R>) -> Result<R> {
        op(&self)
    }
}
