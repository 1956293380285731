//! The packer and its example.

mod example;
#[path = "../common/examples.rs"]
mod examples;
mod library;
mod problems;
