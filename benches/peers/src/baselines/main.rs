//! ndarray's, the allocators' and the hardware's side of `compare.py`.

mod allocators;
#[path = "../../../shared/expressions.rs"]
mod expressions;
mod hardware;
#[path = "../../../shared/job.rs"]
mod job;
mod loops;
#[path = "../../../shared/patterns.rs"]
mod patterns;
#[path = "../../../shared/serve.rs"]
mod serve;

use std::{convert::Infallible, hint::black_box};

use ndarray::Array1;

use allocators::{Libc, Mimalloc, allocate};
use job::{Job, Outcome, boxed, time};
use patterns::{chain, checksum, operands};

type Vector = Array1<f32>;

fn elementwise(
    len: usize,
    op: impl Fn(&Vector, &Vector) -> Vector + 'static,
) -> Outcome<Box<dyn Job>> {
    let [a, b] = operands(len).map(Array1::from);
    let result = checksum(op(&a, &b).as_slice().expect("it is contiguous"));
    let step = move || Ok::<_, Infallible>(op(black_box(&a), black_box(&b)));
    boxed(move |steps| Ok((time(steps, &step)?, result)))
}

fn main() -> Outcome<()> {
    serve::serve("baselines", |words| match *words {
        ["add", len] => elementwise(len.parse()?, |a, b| a + b),
        ["chain", len, way] => {
            let in_place = way == "in-place";
            elementwise(len.parse()?, move |a, b| chain!(a, b, in_place))
        }
        ["eight", function, len] => loops::eight(function, len.parse()?),
        ["malloc", bytes, live] => allocate::<Libc>(bytes.parse()?, live.parse()?),
        ["mimalloc", bytes, live] => allocate::<Mimalloc>(bytes.parse()?, live.parse()?),
        ["fma", operations] => hardware::fma(operations.parse()?),
        ["read", bytes, streams] => hardware::read(bytes.parse()?, streams.parse()?),
        _ => Err(format!("unknown job {words:?}").into()),
    })
}
