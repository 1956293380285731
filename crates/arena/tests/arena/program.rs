//! Cycles as data, and a runner that checks every buffer's place and contents.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::{mem, thread};

use ndspace_arena::raw::SharedBuffer;
use ndspace_arena::{Scope, Workspace};

use crate::support::*;

/// Buffers are named by slots. A step on an empty slot does nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Take(usize, usize),
    Free(usize),
    FreeElsewhere(usize),
    Forget(usize),
    Panic,
}

pub const SLOTS: usize = 128;

/// A chain whose links grow, so that no hole fits the next one and the online placer wastes room.
pub fn staircase(unit: usize) -> Vec<Step> {
    let mut steps = vec![Step::Take(0, 3 * unit)];
    for link in 1..3 {
        steps.extend([Step::Take(link, (link + 3) * unit), Step::Free(link - 1)]);
    }
    steps
}

/// The most units alive in a [`staircase`], and what the online placer needs for it.
pub const STAIRS_PEAK: usize = 9;
pub const STAIRS_ONLINE: usize = 12;

struct Stop;

/// Runs one cycle. Unless a step says so, it neither panics nor uses the heap.
pub fn run(workspace: &Workspace, steps: &[Step]) {
    let cycle = AssertUnwindSafe(|| run_in(&workspace.enter(), steps));
    if let Err(panic) = catch_unwind(cycle)
        && !panic.is::<Stop>()
    {
        resume_unwind(panic);
    }
}

fn run_in(scope: &Scope, steps: &[Step]) {
    let mut held: [Option<SharedBuffer<'_>>; SLOTS] = [const { None }; SLOTS];
    let check = |held: &[Option<SharedBuffer<'_>>], slot: usize| {
        held[slot]
            .iter()
            .for_each(|buffer| assert_stamp(buffer, slot as u8));
    };
    for &step in steps {
        match step {
            Step::Take(slot, bytes) => {
                let new = stamped(scope, bytes, slot as u8);
                let start = |buffer: &SharedBuffer<'_>| buffer.as_ptr().addr().get();
                assert_eq!(start(&new) % new.memory().alignment(), 0);
                for old in held.iter().flatten() {
                    let is_apart = start(old) + old.len() <= start(&new)
                        || start(&new) + new.len() <= start(old);
                    assert!(is_apart, "two live buffers overlap");
                }
                held[slot] = Some(new);
            }
            Step::Free(slot) => {
                check(&held, slot);
                held[slot] = None;
            }
            Step::FreeElsewhere(slot) => {
                check(&held, slot);
                let buffer = held[slot].take();
                thread::scope(|threads| drop(threads.spawn(|| drop(buffer))));
            }
            Step::Forget(slot) => mem::forget(held[slot].take()),
            // Unlike `panic!`, this prints nothing.
            Step::Panic => resume_unwind(Box::new(Stop)),
        }
    }
    (0..SLOTS).for_each(|slot| check(&held, slot));
}
