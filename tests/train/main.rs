//! The examples, above all `train`, run as their users run them.

mod bad_input;
mod budget;
mod cnn;
mod data;
#[path = "../common/examples.rs"]
mod examples;
mod finetune;
mod others;
mod report;
mod resume;
mod runs;
mod support;
mod targets;
mod workers;
