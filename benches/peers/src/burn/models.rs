//! The models in burn.

use burn::module::{Module, Param};
use burn::nn::conv::Conv2d;
use burn::nn::{Embedding, LayerNorm, Linear};
use burn::tensor::activation::{gelu, relu, sigmoid};
use burn::tensor::module::{attention, max_pool2d};
use burn::tensor::ops::{AttentionModuleOptions, MaxPoolOptions};
use burn::tensor::{Int, Tensor};

use crate::tensors::Tensors;

const HEADS: usize = 4;
/// The positions that share a product in the LSTM.
const RUN: usize = 4;

/// Linear layers, with a ReLU between each two.
#[derive(Module, Debug)]
pub struct Dense {
    layers: Vec<Linear>,
}

impl Dense {
    pub fn new(file: &mut Tensors, names: &[u8]) -> Self {
        let layers = names.iter().map(|n| file.linear(&format!("{n}.*")));
        Self {
            layers: layers.collect(),
        }
    }

    pub fn forward(&self, x: Tensor<2>) -> Tensor<2> {
        let first = self.layers[0].forward(x);
        (self.layers[1..].iter()).fold(first, |x, layer| layer.forward(relu(x)))
    }
}

#[derive(Module, Debug)]
pub struct Cnn {
    convolutions: Vec<Conv2d>,
    dense: Dense,
}

impl Cnn {
    pub fn new(file: &mut Tensors) -> Self {
        Self {
            convolutions: vec![file.conv("0"), file.conv("3")],
            dense: Dense::new(file, &[7, 9]),
        }
    }

    pub fn forward(&self, mut x: Tensor<4>) -> Tensor<2> {
        for conv in &self.convolutions {
            x = relu(max_pool2d(conv.forward(x), MaxPoolOptions::new([2, 2])));
        }
        self.dense.forward(x.flatten(1, 3))
    }
}

/// Its products are for all gates together, where `nn::Lstm` has two for each gate.
#[derive(Module, Debug)]
pub struct Lstm {
    embedding: Embedding,
    input: Linear,
    hidden: Linear,
    head: Linear,
}

impl Lstm {
    pub fn new(file: &mut Tensors) -> Self {
        Self {
            embedding: file.embedding("embedding"),
            input: file.linear("cell.*_ih"),
            hidden: file.linear("cell.*_hh"),
            head: file.linear("head.*"),
        }
    }

    pub fn forward(&self, ids: Tensor<2, Int>, state: &mut Option<[Tensor<2>; 2]>) -> Tensor<2> {
        let ([rows, positions], [width, _]) = (ids.dims(), self.hidden.weight.dims());
        let blank = || [(); 2].map(|()| Tensor::zeros([rows, width], &ids.device()));
        let [mut h, mut c] = state.take().unwrap_or_else(blank);
        let mut outputs = Vec::new();
        // The inputs' product is for several positions at once. It is not for all, since the gradient of
        // each slice is as large as the whole.
        let runs = ids.transpose().split(RUN, 0).into_iter();
        let inputs =
            runs.flat_map(|ids| self.input.forward(self.embedding.forward(ids)).split(1, 0));
        for input in inputs {
            let gates = input.squeeze_dim::<2>(0) + self.hidden.forward(h);
            let [i, f, g, o] = [0, 1, 2, 3].map(|n| gates.clone().narrow(1, n * width, width));
            c = sigmoid(f) * c + sigmoid(i) * g.tanh();
            h = sigmoid(o) * c.clone().tanh();
            outputs.push(h.clone());
        }
        *state = Some([h.detach(), c.detach()]);
        self.head
            .forward(Tensor::cat(outputs, 1).reshape([rows * positions, width]))
    }
}

#[derive(Module, Debug)]
struct Block {
    attention_norm: LayerNorm,
    /// For the queries, the keys and the values.
    projections: Vec<Linear>,
    mix: Linear,
    dense_norm: LayerNorm,
    widen: Linear,
    narrow: Linear,
}

impl Block {
    fn new(file: &mut Tensors, name: &str) -> Self {
        // Three layers, as in `nn::attention`, whose gradients need no slices.
        let stacked = file.linear(&format!("{name}.attend.1.in_proj_*"));
        let biases = stacked.bias.expect("it was read").val().chunk(3, 0);
        let parts = stacked.weight.val().chunk(3, 1).into_iter().zip(biases);
        let projections = parts.map(|(weight, bias)| Linear {
            weight: Param::from_data(weight.into_data(), &file.device),
            bias: Some(Param::from_data(bias.into_data(), &file.device)),
        });
        Self {
            projections: projections.collect(),
            attention_norm: file.norm(&format!("{name}.attend.0")),
            mix: file.linear(&format!("{name}.attend.1.out_proj.*")),
            dense_norm: file.norm(&format!("{name}.digest.0")),
            widen: file.linear(&format!("{name}.digest.1.*")),
            narrow: file.linear(&format!("{name}.digest.3.*")),
        }
    }

    fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        let [rows, positions, width] = x.dims();
        let normal = self.attention_norm.forward(x.clone());
        let [q, k, v] = [0, 1, 2].map(|n| {
            let projected = self.projections[n].forward(normal.clone());
            let heads = projected.reshape([rows, positions, HEADS, width / HEADS]);
            heads.swap_dims(1, 2)
        });
        let causal = AttentionModuleOptions {
            is_causal: true,
            ..Default::default()
        };
        let mixed = attention(q, k, v, None, None, causal).swap_dims(1, 2);
        let x = x + self.mix.forward(mixed.reshape([rows, positions, width]));
        let hidden = self.widen.forward(self.dense_norm.forward(x.clone()));
        x + self.narrow.forward(gelu(hidden))
    }
}

#[derive(Module, Debug)]
pub struct Transformer {
    tokens: Embedding,
    positions: Param<Tensor<2>>,
    blocks: Vec<Block>,
    norm: LayerNorm,
    head: Linear,
}

impl Transformer {
    pub fn new(file: &mut Tensors) -> Self {
        let mut blocks = Vec::new();
        while file.has(&format!("blocks.{}.attend.0.bias", blocks.len())) {
            blocks.push(Block::new(file, &format!("blocks.{}", blocks.len())));
        }
        Self {
            tokens: file.embedding("tokens"),
            positions: file.param("positions.weight"),
            blocks,
            norm: file.norm("norm"),
            head: file.linear("head.*"),
        }
    }

    pub fn forward(&self, ids: Tensor<2, Int>) -> Tensor<2> {
        let x = self.tokens.forward(ids) + self.positions.val().unsqueeze();
        let x = self.blocks.iter().fold(x, |x, block| block.forward(x));
        self.head.forward(self.norm.forward(x).flatten(0, 1))
    }
}
