//! The packer and its example.

mod example;
mod library;
mod problems;
