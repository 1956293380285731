//! The values of `--frozen`.

use clap::ValueEnum;
use ndspace::DType;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Frozen {
    F32,
    /// Half the memory; arithmetic stays in f32
    Bf16,
}

impl Frozen {
    pub fn dtype(self) -> DType {
        match self {
            Self::F32 => DType::F32,
            Self::Bf16 => DType::BF16,
        }
    }
}
