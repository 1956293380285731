//! candle's side of `compare.py`.

mod gpt2;
#[path = "../heap.rs"]
mod heap;
#[path = "../../../shared/job.rs"]
mod job;
#[path = "../../../shared/serve.rs"]
mod serve;
mod train;

fn main() -> job::Outcome<()> {
    serve::serve("candle", |words| match *words {
        ["train", model, file] => Ok(Box::new(train::Trainer::new(model, file)?)),
        ["generate", folder, first, length, layout] => {
            let model = gpt2::Gpt2::load(folder.as_ref(), layout == "transposed")?;
            gpt2::generate(model, first.parse()?, length.parse()?)
        }
        _ => Err(format!("unknown job {words:?}").into()),
    })
}
