use ndspace_array::bail;

use super::{Init, Layer, lora::Lora};
use crate::{
    Float, Result,
    autograd::{LayerSpan, Param, Var},
    model::{Module, Name, ParamRole},
};

/// `x · weightᵀ + bias` over the last axis, with PyTorch's names, orientation and initialisation.
///
/// A weight that is [frozen in 16 bits](Param::freeze_as) is widened inside the product.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Linear<T: Float = f32> {
    /// Shaped `[outputs, inputs]`, unless the layer is [transposed](Self::new_transposed).
    pub weight: Param<T>,
    /// Shaped `[outputs]`.
    pub bias: Option<Param<T>>,
    transposed: bool,
    lora: Option<Box<Lora<T>>>,
}

impl<T: Float> Linear<T> {
    /// A layer with a bias.
    pub fn new(inputs: usize, outputs: usize, init: &mut Init<T>) -> Result<Self> {
        let weight = init.fan_in([outputs, inputs], inputs)?;
        let bias = init.fan_in([outputs], inputs)?;
        Ok(Self::from_params(weight, Some(bias)))
    }

    /// A layer with a bias whose weight is `[inputs, outputs]`, as in GPT-2's files.
    #[doc(alias = "Conv1D")]
    pub fn new_transposed(inputs: usize, outputs: usize, init: &mut Init<T>) -> Result<Self> {
        let weight = init.fan_in([inputs, outputs], inputs)?;
        Ok(Self {
            transposed: true,
            ..Self::from_params(weight, Some(init.fan_in([outputs], inputs)?))
        })
    }

    /// A layer with the given values.
    pub fn from_params(weight: Param<T>, bias: Option<Param<T>>) -> Self {
        Self {
            weight: weight.in_role(ParamRole::WidenedByLayer),
            bias,
            transposed: false,
            lora: None,
        }
    }

    /// The same layer without its bias.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }

    /// Freezes the layer and gives it a trainable low-rank adapter (LoRA), so that it computes
    /// with `weight + alpha / rank · B · A`.
    ///
    /// As in PEFT, `A` is the parameter `lora_A.weight`, of `[rank, inputs]`, and `B` is
    /// `lora_B.weight`, of `[outputs, rank]` and zero at first. See also [`Adapters`](super::Adapters).
    ///
    /// # Errors
    /// If `rank` is 0, the layer has an adapter, or `init` is blank or for another device.
    pub fn add_lora(&mut self, rank: usize, alpha: f64, init: &mut Init<T>) -> Result<()> {
        if self.lora.is_some() {
            bail!(
                Argument,
                "add_lora: the layer has an adapter already; `merge_lora` first"
            );
        }
        if *init.device() != self.weight.device() {
            bail!(
                Device,
                "add_lora: the weight is on {}, but the `Init` is for {}",
                self.weight.device(),
                init.device()
            );
        }
        let shape = match *self.weight.shape() {
            [inputs, outputs] if self.transposed => [outputs, inputs],
            [outputs, inputs] => [outputs, inputs],
            ref shape => bail!(
                Shape,
                "add_lora: the weight has shape {shape:?}, not [outputs, inputs]"
            ),
        };
        let lora = Lora::new(shape, rank, alpha, init)?;
        self.freeze();
        self.lora = Some(Box::new(lora));
        Ok(())
    }

    /// Adds the adapter, if there is one, into the weight, and removes it. The layer stays frozen.
    ///
    /// A weight in 16 bits stays so, and the sum is rounded, which can lose much of a small
    /// correction. To keep all of it, first [store the weight](Param::freeze_as) as `f32`.
    pub fn merge_lora(&mut self) -> Result<()> {
        if let Some(lora) = &self.lora {
            (self.weight).update_widened(|weight| lora.add_to(weight, self.transposed))?;
            self.lora = None;
        }
        Ok(())
    }
}

// An adapter's names follow the layer's own directly, which `module!` cannot say.
impl<T: Float> Module<T> for Linear<T> {
    fn visit(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &Param<T>)) {
        f(at.field("weight"), &self.weight);
        self.bias.visit(at.field("bias"), f);
        self.lora.visit(at, f);
    }

    fn visit_mut(&mut self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Param<T>)) {
        f(at.field("weight"), &mut self.weight);
        self.bias.visit_mut(at.field("bias"), f);
        self.lora.visit_mut(at, f);
    }
}

impl<T: Float> Layer<T> for Linear<T> {
    #[track_caller]
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        let _span = LayerSpan::of(self, x.tape().scope());
        let y = x.linear_by(&self.weight, self.transposed, self.bias.as_ref());
        match &self.lora {
            Some(lora) => y?.add(lora.correction(x)?),
            None => y,
        }
    }
}
