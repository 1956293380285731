use ndspace::prelude::*;

use crate::harness::{Args, Fixture, compare};

fn cross_entropy_with<'s, T: Float>(logits: &Var<'s, T>, args: &Args) -> Result<Var<'s, T>> {
    let mut options =
        (CrossEntropyOptions::new().ignore(args.at(0) as u32)).label_smoothing(args.0[1]);
    if args.at(2) == 1 {
        let weight = |class| T::from_f64((class % 4) as f64 / 2.0);
        options = options.class_weights(&Array::from_fn([logits.shape()[1]], weight)?);
    }
    let labels = Array::from_fn([logits.shape()[0]], |row| args.at(3 + row) as u32)?;
    logits.cross_entropy_with(&labels, &options)
}

#[test]
fn cross_entropy_with_every_option() {
    let mut fixture = Fixture::open("losses");
    compare!(fixture, "cross_entropy_with", |x, args| cross_entropy_with(
        &x[0], args
    ));
}
