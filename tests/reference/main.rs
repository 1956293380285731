//! Values, gradients and training runs against PyTorch's, which `generate/` has recorded.

mod attention;
mod downloaded;
mod gpt2;
mod harness;
mod images;
mod llama;
mod losses;
mod ops;
mod sequences;
