use ndspace::prelude::*;

use crate::harness::{Fixture, compare};

#[test]
fn padding_and_grouped_keys() {
    let mut fixture = Fixture::open("attention");
    compare!(fixture, "padded_attention", |x, args| {
        let keep = Array::from_fn([3, x[1].shape()[2]], |at| args.at(1 + at) == 1)?;
        x[0].padded_attention(&x[1], &x[2], [Mask::None, Mask::Causal][args.at(0)], &keep)
    });
}
