//! Counts each tape's random ops. A tape is `Copy`, so the counts live with its workspace.

use std::cell::{Cell, RefCell};

use ndspace_arena::raw::{attachment, cycle_id};

use crate::{Rng, Scope};

/// The tapes of one cycle.
#[derive(Default)]
struct Tapes {
    cycle: Cell<u64>,
    begun: Cell<Begun>,
    /// The tape that draws from the cycle count itself.
    plain_seed_owner: Cell<Option<u64>>,
    /// The number and the count of each tape that has drawn, by number.
    counts: RefCell<Vec<(u64, u64)>>,
}

#[derive(Clone, Copy, Default)]
struct Begun {
    tapes: u64,
    any_training: bool,
}

impl Tapes {
    #[inline]
    fn of(scope: &Scope) -> &Self {
        attachment(scope)
    }

    fn count(&self, tape: u64) -> u64 {
        let counts = self.counts.borrow();
        let found = counts.binary_search_by_key(&tape, |&(tape, _)| tape);
        found.map_or(0, |at| counts[at].1)
    }

    fn set_count(&self, tape: u64, count: u64) {
        let mut counts = self.counts.borrow_mut();
        match counts.binary_search_by_key(&tape, |&(tape, _)| tape) {
            Ok(at) => counts[at].1 = count,
            Err(_) if count == 0 => {}
            Err(at) => counts.insert(at, (tape, count)),
        }
    }
}

/// One tape's sequence of random ops.
#[derive(Clone, Copy, Debug)]
pub(super) struct Draws {
    /// Its number in the cycle.
    tape: u64,
    /// It is the cycle's first tape, or the first that trains.
    is_first: bool,
}

impl Draws {
    #[inline]
    pub(super) fn begin(scope: &Scope, is_training: bool) -> Self {
        let (tapes, cycle) = (Tapes::of(scope), cycle_id(scope));
        if tapes.cycle.replace(cycle) != cycle {
            tapes.begun.take();
            tapes.plain_seed_owner.take();
            tapes.counts.borrow_mut().clear();
        }
        let before = tapes.begun.get();
        tapes.begun.set(Begun {
            tapes: before.tapes + 1,
            any_training: before.any_training | is_training,
        });
        if before.tapes > 0 {
            // After a rewind, this number has been used before.
            tapes.set_count(before.tapes, 0);
        }
        Self {
            tape: before.tapes,
            is_first: before.tapes == 0 || (is_training && !before.any_training),
        }
    }

    pub(super) fn next(self, scope: &Scope, seed: Option<u64>) -> Rng {
        let tapes = Tapes::of(scope);
        let seed = seed.unwrap_or_else(|| {
            let (cycles, owner) = (scope.workspace().stats().cycles, &tapes.plain_seed_owner);
            if self.is_first && owner.get().is_none_or(|owner| owner == self.tape) {
                owner.set(Some(self.tape));
                return cycles;
            }
            // These streams count down from the last, far from those of the first tape.
            Rng::stream(cycles, !self.tape).next_u64()
        });
        let count = tapes.count(self.tape);
        tapes.set_count(self.tape, count + 1);
        Rng::stream(seed, count)
    }

    pub(super) fn now(self, scope: &Scope) -> DrawPosition<'_> {
        let tapes = Tapes::of(scope);
        DrawPosition {
            tapes,
            tape: self.tape,
            count: tapes.count(self.tape),
            begun: tapes.begun.get(),
        }
    }
}

/// A point in a tape's sequence of random ops, and in the sequence of tapes.
#[derive(Clone, Copy)]
pub(super) struct DrawPosition<'s> {
    tapes: &'s Tapes,
    tape: u64,
    count: u64,
    begun: Begun,
}

impl DrawPosition<'_> {
    /// Repeats the draws from this point on, until the result is dropped.
    pub(super) fn rewind(self) -> impl Drop {
        struct Resume<'s>(DrawPosition<'s>);
        impl Drop for Resume<'_> {
            fn drop(&mut self) {
                self.0.go_to();
            }
        }
        Resume(self.go_to())
    }

    /// Gives the position that was left.
    fn go_to(self) -> Self {
        let count = self.tapes.count(self.tape);
        self.tapes.set_count(self.tape, self.count);
        Self {
            count,
            begun: self.tapes.begun.replace(self.begun),
            ..self
        }
    }
}
