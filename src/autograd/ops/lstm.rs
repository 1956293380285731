//! The recurrence of an LSTM over a sequence, as one node of the graph for each stretch of steps.

use ndspace_array::raw::{self, Binary, Unary};

use super::per_element;
use crate::{
    Array, Float, Result,
    autograd::{Backward, Forward, Op, Var, forward::out_of_memory, graph::list},
};

/// The activations of the input gate, the forget gate, the candidate and the output gate.
const GATES: [Unary; 4] = [Unary::Sigmoid, Unary::Sigmoid, Unary::Tanh, Unary::Sigmoid];

/// An empty batch takes no time, however long its sequence is.
fn steps_with_work<T: Float>(gates: &Array<'_, T>) -> usize {
    if gates.is_empty() {
        0
    } else {
        gates.shape()[0]
    }
}

/// Its result stacks the hidden state before the first step and after each, then the last cell state.
struct Recurrence;

impl<T: Float> Op<4, T> for Recurrence {
    fn forward<'s>(
        &self,
        [from_input, weight, h, c]: [&Array<'s, T>; 4],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        let (steps, rows, hidden) = (from_input.shape()[0], h.shape()[0], h.shape()[1]);
        let taken = steps_with_work(from_input);
        let (scope, recorded) = (pass.scope, if pass.is_recording() { taken } else { 0 });
        let mut kept = list(recorded, scope).map_err(|_| out_of_memory(scope))?;

        let mut states = from_input.new_zeros([steps + 2, rows, hidden])?;
        let (mut h, mut c) = (h.clone(), c.clone());
        for step in 0..taken {
            states.view_mut()?.index(0, step)?.assign(&h)?;
            let from_state = raw::linear(&h, weight, None)?;
            let sums = raw::binary(Binary::Add, from_state, from_input.index(0, step)?)?;
            let gate = |n: usize| sums.slice(1, n * hidden..(n + 1) * hidden);
            // Outside a closure, so that each array is known by the user's line.
            let input = raw::unary(GATES[0], gate(0)?)?;
            let forget = raw::unary(GATES[1], gate(1)?)?;
            let candidate = raw::unary(GATES[2], gate(2)?)?;
            let output = raw::unary(GATES[3], gate(3)?)?;
            let old_c = c;
            c = forget.mul_add(&old_c, input.mul(&candidate)?)?;
            let squashed = c.tanh()?;
            h = output.mul(&squashed)?;
            if pass.is_recording() {
                kept.push([input, forget, candidate, output, old_c, squashed]);
            }
        }
        states.view_mut()?.index(0, steps)?.assign(h)?;
        states.view_mut()?.index(0, steps + 1)?.assign(c)?;

        let by_step = kept.iter().rev().flatten();
        for array in [&states, weight].into_iter().chain(by_step) {
            pass.save(array);
        }
        Ok(states)
    }

    fn cost(&self, [from_input, weight, ..]: [&Array<'_, T>; 4], _: &Array<'_, T>) -> Option<u64> {
        per_element(from_input, 2 * weight.shape()[1] + 64)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let (states, weight): (Array<'s, T>, Array<'s, T>) = (pass.saved()?, pass.saved()?);
        let (steps, rows, hidden) = (dy.shape()[0] - 2, dy.shape()[1], dy.shape()[2]);
        let mut d_sums = dy.new_zeros([steps, rows, 4 * hidden])?;
        let (mut dh, mut dc) = (dy.index(0, steps)?, dy.index(0, steps + 1)?);
        for step in (0..steps_with_work(&d_sums)).rev() {
            let mut next = || pass.saved::<T>();
            let [input, forget, candidate, output] = [next()?, next()?, next()?, next()?];
            let (old_c, squashed) = (next()?, next()?);

            let d_output = dh.mul(&squashed)?;
            let d_squashed = raw::binary(Binary::Mul, dh, &output)?;
            dc = raw::binary(
                Binary::Add,
                dc,
                raw::unary_grad(Unary::Tanh, squashed, d_squashed)?,
            )?;
            let d_forget = raw::binary(Binary::Mul, old_c, &dc)?;
            let d_gates = [dc.mul(&candidate)?, d_forget, dc.mul(&input)?, d_output];
            dc = raw::binary(Binary::Mul, dc, &forget)?;

            let gates = [input, forget, candidate, output].into_iter().zip(d_gates);
            for (n, (gate, d_gate)) in gates.enumerate() {
                (d_sums.view_mut()?.index(0, step)?)
                    .slice(1, n * hidden..(n + 1) * hidden)?
                    .assign(raw::unary_grad(GATES[n], gate, d_gate)?)?;
            }
            dh = raw::binary(
                Binary::Add,
                d_sums.index(0, step)?.matmul(&weight)?,
                dy.index(0, step)?,
            )?;
        }
        pass.give(2, dh)?;
        pass.give(3, dc)?;
        // All steps' shares of the weight's gradient, in one product.
        let flat = |x: &Array<'s, T>| x.reshape([steps * rows, x.shape()[2]]);
        pass.give_product(1, &flat(&d_sums)?.t(), &flat(&states.slice(0, ..steps)?)?)?;
        pass.give(0, d_sums)
    }
}

impl<'s, T: Float> Var<'s, T> {
    /// The hidden state after each step, and the last cell state. `self` is `[steps, rows, inputs]`,
    /// and `h` and `c` are `[rows, hidden]`.
    #[track_caller]
    pub(crate) fn lstm(&self, weights: [&Self; 3], h: &Self, c: &Self) -> Result<(Self, Self)> {
        // Long enough for fast products, and short enough for a budget to drop and recompute. It
        // must not depend on the budget, since it decides the order of the gradients' sums.
        let (steps, stretch) = (self.shape()[0], (1024 / h.shape()[0].max(1)).clamp(8, 64));
        if steps <= stretch || h.value().is_empty() {
            return self.lstm_stretch(weights, h, c);
        }
        let scope = self.tape().scope();
        let mut parts = list(steps.div_ceil(stretch), scope).map_err(|_| out_of_memory(scope))?;
        let (mut h, mut c) = (h.clone(), c.clone());
        for start in (0..steps).step_by(stretch) {
            let x = self.slice(0, start..steps.min(start + stretch))?;
            let (states, last) = x.lstm_stretch(weights, &h, &c)?;
            (h, c) = (states.index(0, x.shape()[0] - 1)?, last);
            parts.push(states);
        }
        Ok((Self::concat(0, &parts)?, c))
    }

    #[track_caller]
    fn lstm_stretch(
        &self,
        [input_weight, bias, state_weight]: [&Self; 3],
        h: &Self,
        c: &Self,
    ) -> Result<(Self, Self)> {
        let (steps, from_input) = (self.shape()[0], self.linear(input_weight, Some(bias))?);
        let states = Recurrence.apply([&from_input, state_weight, h, c])?;
        Ok((states.slice(0, 1..=steps)?, states.index(0, steps + 1)?))
    }
}
