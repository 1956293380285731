use std::marker::PhantomData;

use crate::{Array, Device, Float, Result, Rng, autograd::Param};

/// Makes a model's first parameters: a seed, a device and an element type.
///
/// A seed gives the same values on every device.
#[derive(Clone, Debug)]
pub struct Init<T = f32> {
    /// A blank `Init` has none.
    rng: Option<Rng>,
    device: Device,
    element: PhantomData<T>,
}

impl Init {
    /// For `f32` parameters on `device`.
    pub fn new(seed: u64, device: &Device) -> Self {
        Self {
            rng: Some(Rng::seed(seed)),
            ..Self::blank(device)
        }
    }

    /// For a model that is about to be [loaded](crate::checkpoint::load_model). What would be random
    /// is zero instead, and takes neither time nor memory until it is written to.
    ///
    /// ```
    /// # use ndspace::prelude::*;
    /// let huge = Linear::new(40_000, 40_000, &mut Init::blank(&Device::cpu()))?;
    /// assert_eq!(huge.weight.value().get([7, 7])?, 0.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias("empty", "meta", "skip_init"))]
    pub fn blank(device: &Device) -> Self {
        Self {
            rng: None,
            device: device.clone(),
            element: PhantomData,
        }
    }
}

impl<T: Float> Init<T> {
    /// For parameters of another type.
    pub fn cast<U: Float>(self) -> Init<U> {
        Init {
            rng: self.rng,
            device: self.device,
            element: PhantomData,
        }
    }

    pub(super) fn is_blank(&self) -> bool {
        self.rng.is_none()
    }

    /// Where the parameters go.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// A parameter with `value` everywhere.
    pub fn full(&mut self, shape: impl AsRef<[usize]>, value: f64) -> Result<Param<T>> {
        let values = Array::full(shape, T::from_f64(value))?;
        Ok(Param::new(values.to_device(&self.device)?))
    }

    /// A parameter drawn evenly from `-bound..bound`.
    pub fn uniform(&mut self, shape: impl AsRef<[usize]>, bound: f64) -> Result<Param<T>> {
        self.drawn(shape.as_ref(), |rng| {
            bound * (2.0 * rng.uniform::<f64>() - 1.0)
        })
    }

    /// A parameter drawn from a normal distribution around 0.
    pub fn normal(&mut self, shape: impl AsRef<[usize]>, deviation: f64) -> Result<Param<T>> {
        self.drawn(shape.as_ref(), |rng| deviation * rng.normal::<f64>())
    }

    /// PyTorch's default for weights and biases whose outputs each have `fan_in` inputs.
    pub fn fan_in(&mut self, shape: impl AsRef<[usize]>, fan_in: usize) -> Result<Param<T>> {
        self.uniform(
            shape,
            if fan_in == 0 {
                0.0
            } else {
                (fan_in as f64).sqrt().recip()
            },
        )
    }

    fn drawn(&mut self, shape: &[usize], draw: impl Fn(&mut Rng) -> f64) -> Result<Param<T>> {
        let Some(rng) = &mut self.rng else {
            let zero = Array::zeros([])?.to_device(&self.device)?;
            return Ok(Param::new(zero.broadcast_to(shape)?));
        };
        let values = Array::from_fn(shape, |_| T::from_f64(draw(rng)))?;
        Ok(Param::new(values.to_device(&self.device)?))
    }
}
