use ndspace_array::bail;

use super::Init;
use crate::{
    Float, Result,
    autograd::{LayerSpan, Param, Var},
};

/// One step of a long short-term memory, with PyTorch's names, gate order and initialisation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LstmCell<T: Float = f32> {
    /// Shaped `[4 * hidden, inputs]`.
    pub weight_ih: Param<T>,
    /// Shaped `[4 * hidden, hidden]`.
    pub weight_hh: Param<T>,
    /// Shaped `[4 * hidden]`.
    pub bias_ih: Param<T>,
    /// Shaped `[4 * hidden]`.
    pub bias_hh: Param<T>,
}
crate::module!(LstmCell<T> { weight_ih, weight_hh, bias_ih, bias_hh });

impl<T: Float> LstmCell<T> {
    /// A cell whose two states each have `hidden` elements per row.
    pub fn new(inputs: usize, hidden: usize, init: &mut Init<T>) -> Result<Self> {
        let gates = hidden.saturating_mul(4);
        Ok(Self {
            weight_ih: init.fan_in([gates, inputs], hidden)?,
            weight_hh: init.fan_in([gates, hidden], hidden)?,
            bias_ih: init.fan_in([gates], hidden)?,
            bias_hh: init.fan_in([gates], hidden)?,
        })
    }

    /// The next hidden state and cell state, from the input `x` and the last ones.
    #[track_caller]
    pub fn forward<'s>(
        &'s self,
        x: &Var<'s, T>,
        h: &Var<'s, T>,
        c: &Var<'s, T>,
    ) -> Result<(Var<'s, T>, Var<'s, T>)> {
        let _span = LayerSpan::of(self, x.tape().scope());
        let last = x.shape().len().saturating_sub(1);
        if h.shape() != c.shape()
            || h.shape().len() != last + 1
            || h.shape()[..last] != x.shape()[..last]
        {
            bail!(
                Shape,
                "lstm: the input {:?} and the states {:?} and {:?} do not fit; they must be \
                 [.., inputs], [.., hidden] and [.., hidden]",
                x.shape(),
                h.shape(),
                c.shape()
            );
        }
        let tape = x.tape().or(h.tape()).or(c.tape());
        let param = |param| tape.param(param);
        let from_input = x.linear(&param(&self.weight_ih), Some(&param(&self.bias_ih)))?;
        let from_state = h.linear(&param(&self.weight_hh), Some(&param(&self.bias_hh)))?;
        let [input, forget, candidate, output] = from_input.add(from_state)?.chunks(last)?;
        drop(from_input);
        let fresh = input.into_sigmoid()?.mul(candidate.into_tanh()?)?;
        let c = forget.into_sigmoid()?.mul(c)?.add(fresh)?;
        Ok((output.into_sigmoid()?.mul(c.tanh()?)?, c))
    }

    /// Takes a step for each entry of `x`, which is `[steps, rows, inputs]`, from states of
    /// `[rows, hidden]`. Gives the hidden state after each step, and the last cell state.
    ///
    /// It is faster than a loop over [`forward`](Self::forward), since most of its products span many
    /// steps. Under a [budget](crate::Config::budget) it recomputes stretches of up to 64 steps.
    #[doc(alias = "LSTM")]
    #[track_caller]
    pub fn unroll<'s>(
        &'s self,
        x: &Var<'s, T>,
        h: &Var<'s, T>,
        c: &Var<'s, T>,
    ) -> Result<(Var<'s, T>, Var<'s, T>)> {
        let _span = LayerSpan::of(self, x.tape().scope());
        let hidden = self.bias_hh.shape().iter().product::<usize>() / 4;
        if !matches!(*x.shape(), [_, rows, _] if h.shape() == [rows, hidden] && c.shape() == h.shape())
        {
            bail!(
                Shape,
                "lstm: the input {:?} and the states {:?} and {:?} do not fit; they must be \
                 [steps, rows, inputs], [rows, {hidden}] and [rows, {hidden}]",
                x.shape(),
                h.shape(),
                c.shape()
            );
        }
        let tape = x.tape().or(h.tape()).or(c.tape());
        let param = |param| tape.param(param);
        let bias = param(&self.bias_ih).add(param(&self.bias_hh))?;
        x.lstm(
            [&param(&self.weight_ih), &bias, &param(&self.weight_hh)],
            h,
            c,
        )
    }
}
