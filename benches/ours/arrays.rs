//! Ops on arrays.

use std::hint::black_box;

use ndspace::prelude::*;

use crate::job::{Job, Outcome, boxed, time};
use crate::patterns::{self, checksum};

type Pair = [Array<'static>; 2];

pub fn operands(len: usize) -> Result<Pair> {
    let [a, b] = patterns::operands(len).map(|values| Array::from_slice([len], &values));
    Ok([a?, b?])
}

/// One cycle a step, in which `op` computes on the pair.
pub fn per_cycle(
    config: &Config,
    [a, b]: Pair,
    op: impl for<'s> Fn(&Array<'s>, &Array<'s>) -> Result<Array<'s>> + 'static,
) -> Outcome<Box<dyn Job>> {
    let workspace = Workspace::new(config)?;
    let result = workspace.scoped(|scope| Ok(checksum(op(&a.within(scope), &b)?.as_slice()?)))?;
    let step = move |scope: &Scope| op(&a.within(scope), &b).map(|x| _ = black_box(&x));
    boxed(move |steps| Ok((time(steps, || workspace.scoped(&step))?, result)))
}

pub fn matmul(config: &Config, pair: Pair) -> Outcome<Box<dyn Job>> {
    per_cycle(config, pair, |a, b| a.matmul(b))
}

pub fn chain(config: &Config, len: usize, in_place: bool) -> Outcome<Box<dyn Job>> {
    per_cycle(config, operands(len)?, move |a, b| {
        Ok(patterns::chain!(a, b, in_place))
    })
}

/// `&a + &b`, again and again in one scope.
pub fn add(config: &Config, len: usize) -> Outcome<Box<dyn Job>> {
    let (workspace, pair) = (Workspace::new(config)?, operands(len)?);
    let run = move |steps| {
        let scope = workspace.enter();
        let [a, b] = pair.each_ref().map(|x| x.within(&scope));
        let time = time(steps, || Result::<_>::Ok(black_box(&a) + black_box(&b)))?;
        Ok((time, checksum((&a + &b).as_slice()?)))
    };
    run(1)?;
    boxed(run)
}
