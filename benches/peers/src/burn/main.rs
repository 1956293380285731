//! burn's side of `compare.py`, on its Flex back end.

#[path = "../heap.rs"]
mod heap;
#[allow(dead_code)]
#[path = "../../../shared/job.rs"]
mod job;
mod models;
#[path = "../../../shared/serve.rs"]
mod serve;
mod tensors;
mod train;

fn main() -> job::Outcome<()> {
    serve::serve("burn", |words| match *words {
        ["train", model, file] => train::train(model, file),
        _ => Err(format!("unknown job {words:?}").into()),
    })
}
