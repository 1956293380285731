use ndspace::prelude::*;
use ndspace_array::raw::helped_parts;

use crate::assert_steady;

/// The bits of a result and of its gradients, on that many threads.
fn bits(threads: usize) -> Result<Vec<u32>> {
    ndspace::set_threads(threads);
    let rng = &mut Rng::seed(0);
    let turned = Array::<f32>::rand([7, 51, 101], rng)?.permute([2, 0, 1])?;
    let (plain, row) = (Array::rand([101, 7, 51], rng)?, Array::rand([51], rng)?);
    let (workspace, mut bits) = (Workspace::new(&Config::planned())?, Vec::new());
    let mut step = || {
        workspace.scoped(|scope| {
            let [a, b, c] = [&turned, &plain, &row].map(|x| Tape::eval(scope).watch(x));
            let y = Var::fuse([&a, &b, &c], |[a, b, c]| {
                a.less(b).select((a * c).exp(), b.pow(1.5)).tanh().log1p()
            })?;
            let hidden = y.leaky_relu(0.1)?;
            let loss =
                hidden.huber(&plain, 0.2)? + hidden.binary_cross_entropy_with_logits(&plain)?;
            let [da, dc] = loss.gradients([&a, &c])?;
            bits.clear();
            for array in [y.value(), &da, &dc] {
                bits.extend(array.as_slice()?.iter().map(|x| x.to_bits()));
            }
            Ok(())
        })
    };
    // A busy machine may keep the workers waiting, so go on until they have taken part.
    let helped = helped_parts();
    for _ in 0..100 {
        assert_steady(&mut step)?;
        if threads == 1 || helped_parts() > helped {
            return Ok(bits);
        }
    }
    panic!("no worker took part");
}

pub fn same_bits() -> Result<()> {
    let alone = bits(1)?;
    for threads in [2, 3] {
        assert!(bits(threads)? == alone, "on {threads} threads");
    }
    ndspace::set_threads(0);
    Ok(())
}
