//! Cross-entropy with options, plain and fused with its head.

use ndspace::{Float, prelude::*};

use super::Run;

pub fn cross_entropy<T: Float>(run: &mut Run) -> Result<()> {
    let scope = Workspace::new(&Config::learning().on(&run.device))?.enter();
    // The last has two tiles.
    for (rows, classes) in [(0, 4), (3, 1100), (8200, 257)] {
        let x = Param::new(run.random::<T>([rows, 2], 3.0)?);
        let head = Linear::new(2, classes, &mut Init::new(0, &run.device).cast::<T>())?;
        let labels = run.indices([rows], classes + 1)?;
        let mut options = CrossEntropyOptions::new().ignore(classes as u32);
        if rows != 3 {
            let weights = run.random::<T>([classes], 2.0)?.abs()?;
            options = options.label_smoothing(0.1).class_weights(&weights);
        }
        for is_fused in [true, false].into_iter().filter(|&it| it || rows < 100) {
            let (mut grads, bias) = (Grads::new(&head)?, head.bias.as_ref());
            let x = Tape::train(&scope).watch(x.value());
            let loss = match is_fused {
                true => x.linear_cross_entropy(&head.weight, bias, &labels, &options)?,
                false => head.forward(&x)?.cross_entropy_with(&labels, &options)?,
            };
            run.close("the loss", loss.value(), 64.0)?;
            let [dx] = (loss * T::from_f64(rows as f64)).backward_with(&mut grads, [&x])?;
            run.close("the input's gradient", &dx, 256.0)?;
            for param in [&head.weight].into_iter().chain(bias) {
                let grad = grads.get(param).expect("it trains");
                run.close("the head's gradient", grad, 1024.0)?;
            }
        }
    }
    let (logits, bad) = (run.random::<T>([2, 3], 1.0)?, run.vector(&[7, 3])?);
    let read = (Tape::eval(&scope).input(&logits))
        .cross_entropy_with(&bad, &CrossEntropyOptions::new().ignore(7))
        .and_then(|loss| loss.item());
    let refused = read.is_err_and(|error| error.to_string().contains("label 3 in row 1"));
    run.exact("the refusal", &run.vector(&[refused])?)
}
