//! A problem's file as burn's tensors and layers.

use std::collections::HashMap;

use burn::module::Param;
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::{Embedding, LayerNorm, LayerNormConfig, Linear, PaddingConfig2d};
use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use safetensors::{Dtype, SafeTensors};

use crate::job::Outcome;

/// What has not been taken yet. Taking a name that the file lacks panics.
pub struct Tensors {
    data: HashMap<String, TensorData>,
    pub device: Device,
}

impl Tensors {
    pub fn read(file: &str) -> Outcome<Self> {
        let (bytes, mut data) = (std::fs::read(file)?, HashMap::new());
        for (name, view) in SafeTensors::deserialize(&bytes)?.tensors() {
            let dtype = match view.dtype() {
                Dtype::F32 => DType::F32,
                Dtype::I64 => DType::I64,
                other => return Err(format!("{name} is {other}").into()),
            };
            let values = TensorData::from_bytes_vec(view.data().into(), view.shape(), dtype);
            data.insert(name, values);
        }
        let device = Device::flex().autodiff();
        Ok(Self { data, device })
    }

    pub fn has(&self, name: &str) -> bool {
        self.data.contains_key(name)
    }

    fn take(&mut self, name: &str) -> TensorData {
        let data = self.data.remove(name);
        data.unwrap_or_else(|| panic!("the file has no {name}"))
    }

    pub fn floats<const D: usize>(&mut self, name: &str) -> Tensor<D> {
        Tensor::from_data(self.take(name), &self.device)
    }

    pub fn integers<const D: usize>(&mut self, name: &str) -> Tensor<D, Int> {
        Tensor::from_data(self.take(name), &self.device)
    }

    pub fn param<const D: usize>(&mut self, name: &str) -> Param<Tensor<D>> {
        Param::from_tensor(self.floats(name))
    }

    /// The layer whose names are `pattern` with `*` replaced by `weight` and `bias`.
    pub fn linear(&mut self, pattern: &str) -> Linear {
        // burn's weights are `[inputs, outputs]`. Going through the data makes them contiguous.
        let weight = self.floats::<2>(&pattern.replace('*', "weight"));
        Linear {
            weight: Param::from_data(weight.transpose().into_data(), &self.device),
            bias: Some(self.param(&pattern.replace('*', "bias"))),
        }
    }

    /// A 3×3 convolution that keeps the size of its images.
    pub fn conv(&mut self, name: &str) -> Conv2d {
        let weight = self.param(&format!("{name}.weight"));
        let [outputs, inputs, height, width] = weight.dims();
        let mut conv = Conv2dConfig::new([inputs, outputs], [height, width])
            .with_padding(PaddingConfig2d::Same)
            .init(&self.device);
        (conv.weight, conv.bias) = (weight, Some(self.param(&format!("{name}.bias"))));
        conv
    }

    pub fn norm(&mut self, name: &str) -> LayerNorm {
        let gamma = self.param::<1>(&format!("{name}.weight"));
        let mut norm = LayerNormConfig::new(gamma.dims()[0]).init(&self.device);
        (norm.gamma, norm.beta) = (gamma, Some(self.param(&format!("{name}.bias"))));
        norm
    }

    pub fn embedding(&mut self, name: &str) -> Embedding {
        Embedding {
            weight: self.param(&format!("{name}.weight")),
        }
    }
}
