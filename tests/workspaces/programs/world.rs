//! Runs a program's steps on real workspaces and on the model.
//!
//! Guards open and close at run time, so the borrow checker's part is played here: each array
//! lists the guards that it borrows, and is dropped before any of them.
#![allow(unsafe_code)]

use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::{mem, thread};

use ndspace::{Stats, prelude::*};

use super::flaky::REFUSES;
use super::model::{Kind, Model, Place, SharedBuffer};

const NAMES: [&str; 3] = ["A", "B", "C"];

#[derive(Clone, Debug)]
pub struct Policy {
    pub kind: Kind,
    pub config: Config,
    pub limit: Option<usize>,
    pub can_be_full: bool,
    pub forbids_heap_after: Option<u64>,
}

impl Policy {
    pub fn plain(kind: Kind, config: Config) -> Self {
        Self {
            kind,
            config,
            limit: None,
            can_be_full: false,
            forbids_heap_after: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Open,
    Close,
    Make,
    Compute,
    Drop,
    DropElsewhere,
    View,
    Write,
    Within,
    Leverage,
    Detach,
    Lease,
    Forget,
    Panic,
    Refuse,
    Learn,
    Trim,
}

/// `first` picks an array or a workspace, and `second` a guard or another array.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub action: Action,
    pub first: usize,
    pub second: usize,
    pub len: usize,
}

type Real = Array<'static, i32>;

#[derive(Clone)]
struct Held {
    array: Real,
    values: Vec<i32>,
    buffer: Rc<SharedBuffer>,
    home: Place,
    borrows: Vec<*const Scope>,
}

/// The fields drop in this order, so arrays go before their guards.
pub struct World {
    arrays: Vec<Held>,
    /// Forgotten arrays that no cycle reclaims. They are kept for the sake of leak checkers.
    stranded: Vec<Real>,
    guards: Vec<(Rc<Scope>, usize)>,
    workspaces: [Workspace; 3],
    policies: [Policy; 3],
    model: Model,
    stamp: i32,
}

impl World {
    pub fn new(policies: [Policy; 3]) -> Self {
        REFUSES.set(false);
        Workspace::destroy_all();
        let make = |index: usize| Workspace::named(NAMES[index], &policies[index].config).unwrap();
        Self {
            arrays: Vec::new(),
            stranded: Vec::new(),
            guards: Vec::new(),
            workspaces: std::array::from_fn(make),
            model: Model::new(policies.each_ref().map(|policy| policy.kind)),
            policies,
            stamp: 0,
        }
    }

    /// Runs a step, checks everything, and says whether it succeeded.
    pub fn run(&mut self, step: Step) -> bool {
        self.stamp += 1000;
        let succeeded = self.act(step).is_some();
        for held in &self.arrays {
            assert_eq!(held.array.to_vec().unwrap(), held.values);
            assert_eq!(
                held.array.workspace_id(),
                held.buffer.owner.map(|owner| NAMES[owner])
            );
        }
        for (index, workspace) in self.workspaces.iter().enumerate() {
            let stats = workspace.stats();
            self.model.check(index, &stats);
            assert!(stats.held_bytes <= self.policies[index].limit.unwrap_or(usize::MAX));
        }
        succeeded
    }

    pub fn finish(self) -> [Stats; 3] {
        self.workspaces.each_ref().map(Workspace::stats)
    }

    fn act(&mut self, step: Step) -> Option<()> {
        let workspace = step.first % 3;
        let guard = step.second.checked_rem(self.guards.len());
        let array = step.first.checked_rem(self.arrays.len());
        match (step.action, guard, array) {
            (Action::Open, ..) => {
                self.guards
                    .push((Rc::new(self.workspaces[workspace].enter()), workspace));
                self.model.open(workspace);
            }
            (Action::Close, Some(guard), _) => {
                let (scope, workspace) = self.guards.remove(guard);
                self.arrays
                    .retain(|held| !held.borrows.contains(&Rc::as_ptr(&scope)));
                self.model.close(workspace);
            }
            (Action::Make, Some(guard), _) => {
                let (scope, home) = self.scope(guard);
                let values: Vec<_> = (self.stamp..).take(step.len).collect();
                let made = Array::from_slice_in([step.len], &values, scope);
                self.adopt(made, values, home, vec![scope])?;
            }
            (Action::Panic, ..) => self.panic_midway(workspace, step.len + 1)?,
            // It lasts a few steps, since one in three turns it on.
            (Action::Refuse, ..) => REFUSES.set(workspace == 0),
            (Action::Learn, ..) => {
                assert!(self.workspaces[workspace].learn().is_ok() || REFUSES.get())
            }
            (Action::Trim, ..) => {
                assert!(self.workspaces[workspace].trim().is_ok() || REFUSES.get())
            }
            (Action::Write, _, Some(array)) => self.write(array)?,
            (Action::Drop | Action::DropElsewhere | Action::Forget, _, Some(array)) => {
                self.let_go(step.action, array);
            }
            (_, _, Some(array)) => self.derive(step, self.arrays[array].clone(), guard)?,
            _ => {}
        }
        Some(())
    }

    fn let_go(&mut self, action: Action, index: usize) {
        let Held { array, buffer, .. } = self.arrays.remove(index);
        match action {
            Action::DropElsewhere => thread::spawn(|| drop(array)).join().unwrap(),
            Action::Forget => {
                if self.model.is_scoped(&buffer) {
                    mem::forget(array);
                } else {
                    self.stranded.push(array);
                }
                self.model.forget(buffer);
            }
            _ => {}
        }
    }

    /// Makes an array from `held`.
    fn derive(&mut self, step: Step, mut held: Held, guard: Option<usize>) -> Option<()> {
        match (step.action, guard.map(|guard| self.scope(guard))) {
            (Action::Compute, _) => {
                let other = self.arrays[step.second % self.arrays.len()].clone();
                let term = *other.values.first()?;
                let sum = held.array.add(other.array.index(0, 0).unwrap());
                let values = held.values.iter().map(|x| x.wrapping_add(term)).collect();
                let home = self.model.newest(held.home.into_iter().chain(other.home));
                self.count_fallback(home, sum.as_ref().err())?;
                return self.adopt(sum, values, home, [held.borrows, other.borrows].concat());
            }
            (Action::View, _) => {
                let start = step.len.min(held.values.len()) / 2;
                held.array = held.array.slice_step(0, start.., -2).unwrap();
                held.values = held.values[start..]
                    .iter()
                    .rev()
                    .step_by(2)
                    .copied()
                    .collect();
            }
            (Action::Within, Some((scope, home))) => {
                (held.array, held.home) = (held.array.within(scope), home);
                held.borrows.push(scope);
            }
            (Action::Leverage, Some((scope, home))) => {
                return self.migrate(held.array.leverage_to(scope), held, home, vec![scope]);
            }
            (Action::Detach, _) => return self.migrate(held.array.detach(), held, None, vec![]),
            (Action::Lease, _) => {
                let lease = held.array.lease();
                assert_eq!(lease.is_err(), self.model.is_scoped(&held.buffer));
                (held.array, held.home, held.borrows) = (lease.ok()?, None, vec![]);
            }
            _ => return Some(()),
        }
        self.arrays.push(held);
        Some(())
    }

    fn migrate(
        &mut self,
        moved: Result<Real>,
        from: Held,
        home: Place,
        borrows: Vec<*const Scope>,
    ) -> Option<()> {
        if from.buffer.owner != self.model.owner(home) {
            return self.adopt(moved, from.values, home, borrows);
        }
        let array = moved.unwrap();
        self.arrays.push(Held {
            array,
            home,
            borrows,
            ..from
        });
        Some(())
    }

    /// Overwrites the first half. A shared array is copied first, so no other array changes.
    fn write(&mut self, index: usize) -> Option<()> {
        let (stamp, held) = (self.stamp, &mut self.arrays[index]);
        let (half, home) = (held.values.len() / 2, held.home);
        let written = held
            .array
            .slice_mut(0, ..half)
            .and_then(|mut view| view.assign(stamp));
        if Rc::strong_count(&held.buffer) > 1 {
            self.count_fallback(home, written.as_ref().err())?;
            let copy = written.map(|()| self.arrays[index].array.clone());
            self.arrays[index].buffer = self.admit(&copy, home)?;
        }
        self.arrays[index].values[..half].fill(stamp);
        Some(())
    }

    /// Opens a guard, and unwinds through it from inside a constructor.
    fn panic_midway(&mut self, workspace: usize, len: usize) -> Option<()> {
        self.model.open(workspace);
        let mut outcome = None;
        let unwinding = panic::catch_unwind(AssertUnwindSafe(|| {
            let scope = self.workspaces[workspace].enter();
            let cut_short = |_| -> i32 { panic::resume_unwind(Box::new(())) };
            outcome = Array::from_fn_in([len], cut_short, &scope).err();
        }));
        match outcome {
            Some(error) => self.check_refusal(&error, Some(workspace)),
            // Its address is not known, so the model gets one that no buffer has.
            None => drop(self.model.add(Some(workspace), 64..64 + 4 * len)),
        }
        self.model.close(workspace);
        unwinding.is_err().then_some(())
    }

    /// Accounts for a result that may be a heap fallback, and fails if that is forbidden.
    fn count_fallback(&mut self, home: Place, error: Option<&Error>) -> Option<()> {
        if let Some(blamed) = self.model.blamed(home) {
            let warm_up = self.policies[blamed].forbids_heap_after;
            if warm_up.is_some_and(|cycles| self.model.cycles(blamed) >= cycles) {
                assert_eq!(error.map(Error::kind), Some(ErrorKind::HeapFallback));
                return None;
            }
            self.model.count_fallback(blamed);
        }
        Some(())
    }

    fn adopt(
        &mut self,
        made: Result<Real>,
        values: Vec<i32>,
        home: Place,
        borrows: Vec<*const Scope>,
    ) -> Option<()> {
        let (buffer, array) = (self.admit(&made, home)?, made.ok()?);
        self.arrays.push(Held {
            array,
            values,
            buffer,
            home,
            borrows,
        });
        Some(())
    }

    /// Tells the model of a new buffer, or checks that its refusal had a reason.
    fn admit(&mut self, made: &Result<Real>, home: Place) -> Option<Rc<SharedBuffer>> {
        let array = made
            .as_ref()
            .inspect_err(|error| self.check_refusal(error, home))
            .ok()?;
        let bytes = array.as_slice().unwrap().as_ptr_range();
        Some(self.model.add(home, bytes.start.addr()..bytes.end.addr()))
    }

    fn check_refusal(&self, error: &Error, home: Place) {
        let has_a_reason = match error.kind() {
            ErrorKind::OutOfMemory => REFUSES.get(),
            ErrorKind::WorkspaceFull | ErrorKind::Timeout => {
                self.policies[home.unwrap()].can_be_full
            }
            _ => false,
        };
        assert!(has_a_reason, "{error}");
    }

    fn scope(&self, guard: usize) -> (&'static Scope, Place) {
        let (scope, workspace) = &self.guards[guard];
        // SAFETY: every array that gets this borrow records it, and is dropped before the guard.
        (unsafe { &*Rc::as_ptr(scope) }, Some(*workspace))
    }
}
