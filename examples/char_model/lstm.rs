//! A character-level LSTM, whose state outlives each cycle.

use ndspace::prelude::*;

pub struct Lstm {
    embedding: Embedding,
    cell: LstmCell,
    head: Linear,
}
module!(Lstm {
    embedding,
    cell,
    head
});

/// The hidden state and the cell state of each row of a batch.
pub type Memory = [Array<'static>; 2];

impl Lstm {
    pub fn new(alphabet: usize, width: usize, init: &mut Init) -> Result<Self> {
        Ok(Self {
            embedding: Embedding::new(alphabet, width, init)?,
            cell: LstmCell::new(width, width, init)?,
            head: Linear::new(width, alphabet, init)?,
        })
    }

    pub fn blank_memory(&self, rows: usize) -> Result<Memory> {
        let weight = self.cell.weight_hh.value();
        let zeros = || weight.new_zeros([rows, weight.shape()[1]])?.detach();
        Ok([zeros()?, zeros()?])
    }

    /// Reads a window of `[rows, positions]` ids, adds the gradient of its loss to `grads`, and
    /// leaves the state in `memory` for the next window.
    pub fn learn(
        &self,
        tape: Tape,
        ids: &Array<u32>,
        next_ids: &Array<u32>,
        memory: &mut Memory,
        grads: &mut Grads,
    ) -> Result<f32> {
        let x = self.embedding.forward(tape, &ids.t())?;
        let (hs, c) = (self.cell).unroll(&x, &tape.input(&memory[0]), &tape.input(&memory[1]))?;
        drop(x);
        let h = hs.index(0, ids.shape()[1] - 1)?;
        let loss = (hs.through(&self.head)?).then(|logits| logits.cross_entropy(&next_ids.t()))?;
        let value = loss.item()?;
        // First, because the graph holds the old state, and `assign` would have to copy.
        loss.backward(grads)?;
        remember(memory, [h, c]).map(|()| value)
    }

    /// Reads one id per row, and gives the logits of the next.
    pub fn predict<'s>(
        &'s self,
        tape: Tape<'s>,
        ids: &Array<'s, u32>,
        memory: &mut Memory,
    ) -> Result<Var<'s>> {
        let x = self.embedding.forward(tape, ids)?;
        let (h, c) = self
            .cell
            .forward(&x, &tape.input(&memory[0]), &tape.input(&memory[1]))?;
        let logits = self.head.forward(&h)?;
        remember(memory, [h, c]).map(|()| logits)
    }
}

fn remember(memory: &mut Memory, state: [Var; 2]) -> Result<()> {
    memory
        .iter_mut()
        .zip(state)
        .try_for_each(|(kept, state)| kept.assign(state.value()))
}
