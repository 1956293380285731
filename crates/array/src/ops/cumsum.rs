//! Running sums.

use std::borrow::Cow;

use ndspace_arena::Result;
use ndspace_ops::Number;

use crate::{
    Array,
    backend::cumsum::{CumsumCall, strides_in_order},
    context::OpContext,
};

impl<T: Number> Array<'_, T> {
    /// The running sums along `axis`. Floats are added in `f64`, and integers wrap.
    #[track_caller]
    pub fn cumsum(&self, axis: usize) -> Result<Self> {
        cumsum(self, axis, false)
    }
}

/// [`Array::cumsum`], from the far end of the axis if `reverse`.
#[track_caller]
pub fn cumsum<'s, T: Number>(x: &Array<'s, T>, axis: usize, reverse: bool) -> Result<Array<'s, T>> {
    let context = OpContext::of("cumsum", x);
    x.dims().axis(context.op, axis)?;
    if x.is_empty() {
        return Ok(x.clone());
    }
    let dims = x.dims().split(axis, axis + 1);
    let x = match context.device.is_cpu() && strides_in_order(&x.layout, dims).is_some() {
        true => Cow::Borrowed(x),
        false => x.dense(&context)?,
    };
    context.compute(x.dims(), |out| {
        let x = x.as_view();
        context.run(CumsumCall {
            x,
            dims,
            reverse,
            out,
        })
    })
}
