//! Element-wise expressions in one pass. A closure writes its terms down once, and a kernel
//! interprets what it wrote.

mod condition;
mod functions;
mod recorder;
mod term;

use ndspace_arena::Result;
use ndspace_ops::{Entry, Expression, Float, FusedProgram, MAX_PROGRAM_INPUTS};

pub use condition::Condition;
pub use term::{Term, TermOperand};

use super::operand::broadcast;
use crate::{Array, MAX_RANK, backend::fuse::FuseCall};

/// What autograd builds its fused op from.
pub(crate) mod raw {
    pub use ndspace_ops::{Entry, Expression, MAX_FUSED_INPUTS, MAX_FUSED_STEPS, Operation};

    pub use super::{evaluate, evaluate_gradient, functions::check_target, recorder::trace};
}

impl<'s, T: Float> Array<'s, T> {
    /// Computes an element-wise expression of `inputs` in one pass, with broadcasting.
    ///
    /// `expression` runs once, on a [`Term`] for each input, and only says what to compute. The result
    /// is the only array that is made, and has the values that the separate ops would give.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let a = Array::from_slice([2, 1], &[3.0f32, 0.0])?;
    /// let b = Array::from_slice([2], &[0.0, 4.0])?;
    /// let length = Array::fuse([&a, &b], |[a, b]| (a * a + b * b).sqrt())?;
    /// assert_eq!(length.to_vec()?, [3.0, 5.0, 0.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// On the CPU, the values between operations stay in registers and in under 512 KiB of stack. On a
    /// GPU, an expression or a gradient of over 256 steps, or over 32 values at once, takes scratch
    /// from the workspace: 256 KiB for each such value in `f32`, or less for a small array.
    ///
    /// It takes 1 to 8 inputs, and any other number does not compile.
    ///
    /// ```compile_fail,E0080
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let x = Array::full([], 1.0f32)?;
    /// Array::fuse([&x; 9], |terms| terms[0])?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the shapes do not broadcast, if the devices differ, or if the expression has more than 256
    /// operations and distinct numbers. A function that is made of others, such as `pow`, counts as
    /// several.
    #[track_caller]
    pub fn fuse<const N: usize>(
        inputs: [&Self; N],
        expression: impl for<'e> FnOnce([Term<'e, T>; N]) -> Term<'e, T>,
    ) -> Result<Self> {
        Self::fuse_as("fuse", inputs, expression)
    }

    /// [`fuse`](Self::fuse), under the name that errors and recordings give it.
    #[track_caller]
    pub(crate) fn fuse_as<const N: usize>(
        op: &'static str,
        inputs: [&Self; N],
        expression: impl for<'e> FnOnce([Term<'e, T>; N]) -> Term<'e, T>,
    ) -> Result<Self> {
        let mut traced = Expression::default();
        evaluate(op, recorder::trace(&mut traced, expression)?, &inputs)
    }

    /// [`fuse_as`](Self::fuse_as) of two inputs of one rank, for a result that a reduction reads. It
    /// is laid out as the first input is, so that nothing is transposed on the way.
    #[track_caller]
    pub(super) fn fuse_in_memory_order(
        op: &'static str,
        [a, b]: [&Self; 2],
        expression: impl for<'e> FnOnce([Term<'e, T>; 2]) -> Term<'e, T>,
    ) -> Result<Self> {
        let (order, mut back) = (a.layout.memory_order(), [0; MAX_RANK]);
        let order = &order[..a.ndim()];
        for (place, &axis) in order.iter().enumerate() {
            back[axis] = place;
        }
        Self::fuse_as(op, [&a.permute(order)?, &b.permute(order)?], expression)?
            .permute(&back[..a.ndim()])
    }
}

/// The value of an expression that `trace` gave for as many inputs.
#[track_caller]
pub fn evaluate<'s, T: Float>(
    op: &'static str,
    entries: &[Entry],
    inputs: &[&Array<'s, T>],
) -> Result<Array<'s, T>> {
    let (context, shape) = broadcast(op, inputs[0], inputs[1..].iter().copied())?;
    let mut program = FusedProgram::default();
    program.compile(entries, inputs.len());
    let mut views = [inputs[0].as_view(); MAX_PROGRAM_INPUTS];
    for (view, input) in views.iter_mut().zip(inputs) {
        *view = input.as_view();
    }
    context.compute(&shape, |out| {
        context.run(FuseCall {
            program: &program,
            inputs: &views[..inputs.len()],
            out,
        })
    })
}

/// The gradient of that expression for `input`, in the shape of its result. `arrays` are its inputs,
/// and then the gradient of its result.
#[track_caller]
pub fn evaluate_gradient<'s, T: Float>(
    op: &'static str,
    entries: &[Entry],
    arrays: &[&Array<'s, T>],
    input: usize,
) -> Result<Array<'s, T>> {
    let mut gradient = Expression::default();
    gradient.differentiate(entries, input, arrays.len() - 1);
    evaluate(op, gradient.entries(), arrays)
}
