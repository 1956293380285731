//! The layers of generators and of Llama are computed again as any other is.

use ndspace::prelude::*;

use super::{squared, sweep};
use crate::layers::generator;

#[test]
fn a_generator_gets_the_same_bits_under_every_budget() -> Result<()> {
    sweep(&[1.3, 0.6], generator, |net, tape, _| {
        squared(net, tape, &[32, 4, 16])
    })
}
