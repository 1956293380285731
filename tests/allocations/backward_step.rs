//! Steps that update inside the backward pass.

use ndspace::{optim::Moments, prelude::*};

use crate::assert_steady;

/// A tied table whose gradient lies beside the workspace, and a gain whose value the loss reads.
struct Net {
    table: Embedding,
    body: Sequential,
    gain: Param,
}
module!(Net { table, body, gain });

pub fn tied_within_a_budget() -> Result<()> {
    let (init, ids) = (
        &mut Init::new(0, &Device::cpu()),
        Array::from_fn([128], |i| i as u32)?,
    );
    for moments in [Moments::Full, Moments::EightBit] {
        let mut body = Sequential::new();
        for _ in 0..16 {
            body = body.then(Linear::new(64, 64, init)?).then(Gelu);
        }
        let (table, gain) = (Embedding::new(2048, 64, init)?, init.full([64], 1.0)?);
        let mut model = Net { table, body, gain };
        let mut adam = Adam::with_moments(&model, 1e-3, moments)?;
        let workspace = Workspace::new(&Config::learning().budget(640 << 10))?;
        assert_steady(|| {
            adam.backward_step(&mut model, &workspace.enter(), |model, scope| {
                let tape = Tape::train(scope);
                let x = model.table.forward(tape, &ids)?.through(&model.body)?;
                let x = x * tape.param(&model.gain) + tape.input(model.gain.value());
                (x - model.table.forward(tape, &ids)?).square()?.mean()
            })
            .map(drop)
        })?;
        assert!(workspace.stats().recomputed_bytes > 0);
    }
    Ok(())
}
