//! Compiles and runs the samples in the README and in `docs/`.

#[doc = include_str!("../README.md")]
struct Readme;
