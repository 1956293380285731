//! Writes down what a closure does with its terms.

use std::{array, cell::RefCell};

use ndspace_arena::{Error, ErrorKind, Result};
use ndspace_ops::{Entry, EntryId, Expression, Float, MAX_FUSED_INPUTS, MAX_FUSED_STEPS};

use super::Term;

/// A term's methods cannot fail, so this keeps what went wrong until the closure has returned.
pub(super) struct TermRecorder<'e> {
    expression: &'e mut Expression,
    steps: usize,
    error: Option<Error>,
}

/// What terms see of a [`TermRecorder`]. It hides the borrow of the expression.
pub(super) trait TermRecord {
    /// Adds an operation, or a number unless it is there.
    fn add(&self, entry: Entry) -> EntryId;
    fn fail(&self, error: Error);
}

impl TermRecord for RefCell<TermRecorder<'_>> {
    fn add(&self, entry: Entry) -> EntryId {
        let recorder = &mut *self.borrow_mut();
        if let Entry::Number(number) = entry
            && let Some(known) = recorder.expression.find_number(number)
        {
            return known;
        }
        recorder.steps += 1;
        match recorder.steps <= MAX_FUSED_STEPS {
            true => recorder.expression.push(entry),
            false => 0,
        }
    }

    fn fail(&self, error: Error) {
        self.borrow_mut().error.get_or_insert(error);
    }
}

/// Runs `expression` on its terms, and gives the entries that it wrote to the empty `room`.
pub fn trace<T: Float, const N: usize>(
    room: &mut Expression,
    expression: impl for<'e> FnOnce([Term<'e, T>; N]) -> Term<'e, T>,
) -> Result<&[Entry]> {
    const {
        assert!(
            N > 0 && N <= MAX_FUSED_INPUTS,
            "fuse takes 1 to 8 inputs; fuse a part of the expression first, and pass in its result"
        );
    }
    let inputs: [_; N] = array::from_fn(|input| room.push(Entry::Input(input as u8)));
    let recorder = RefCell::new(TermRecorder {
        expression: room,
        steps: 0,
        error: None,
    });
    let result = expression(inputs.map(|id| Term::new(&recorder, id))).id;
    recorder.into_inner().finish(result)
}

impl<'e> TermRecorder<'e> {
    fn finish(self, result: EntryId) -> Result<&'e [Entry]> {
        if let Some(error) = self.error {
            return Err(error);
        }
        if self.steps > MAX_FUSED_STEPS {
            let message = format!(
                "fuse: the expression has {} operations and numbers, and the limit is \
                 {MAX_FUSED_STEPS}; fuse a part of it first, and pass in its result",
                self.steps
            );
            return Err(Error::new(ErrorKind::Argument, message));
        }
        self.expression.end_at(result);
        Ok(self.expression.entries())
    }
}
