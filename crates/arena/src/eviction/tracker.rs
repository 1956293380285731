//! The handles through which a graph lets a workspace evict what it saved.
//!
//! The store holds only buffers that stay valid for the whole cycle: the workspace's own, and those
//! that need no scope. So a [`Tracked`] can take a buffer of any lifetime and give one of its own,
//! and a forgotten one does no harm.
#![allow(unsafe_code)]

use std::cell::RefMut;
use std::{fmt, iter, mem, ptr};

use super::MOST_REPEATS;
use super::graph::Id;
use super::store::Store;
use super::trace::ValueChange;
use crate::arena::Arena;
use crate::raw::{Home, SharedBuffer};
use crate::{Result, Scope};

/// The workspace of a cycle that has a budget or is being recorded.
#[derive(Clone, Copy)]
pub struct Tracker<'s>(&'s Scope);

/// Why a handle is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Only to name the value.
    Name,
    /// A backward rule will read it.
    Saved,
    /// An op that may run again reads it.
    Input,
}

/// A handle to one buffer's worth of a value, which may be present or evicted.
pub struct Tracked<'s> {
    tracker: Tracker<'s>,
    value: Id,
    part: Id,
    role: Role,
}

/// While it lives, new buffers count as recomputed.
#[derive(Debug)]
pub struct Repeating<'s>(Tracker<'s>);

impl Drop for Repeating<'_> {
    fn drop(&mut self) {
        self.0.store().is_repeating = false;
    }
}

impl<'s> Tracker<'s> {
    /// The tracker of `scope`, if saved values are tracked in this cycle.
    #[inline]
    pub fn of(scope: &'s Scope) -> Option<Self> {
        scope.arena().tracks_values.get().then_some(Self(scope))
    }

    /// The scope that it belongs to.
    pub fn scope(self) -> &'s Scope {
        self.0
    }

    /// Whether values may really be evicted. If not, the cycle is only being recorded.
    pub fn evicts(self) -> bool {
        self.0.arena().budget.is_some()
    }

    /// The workspace's budget in bytes, if values may be evicted.
    pub fn budget(self) -> Option<usize> {
        (self.0.workspace().config().budget).filter(|_| self.evicts())
    }

    /// Whether the buffer lies in this workspace.
    pub fn owns(self, buffer: &SharedBuffer<'_>) -> bool {
        buffer.is_attached() && buffer.lies_in(Home::of(self.0))
    }

    /// Begins an op of this much work, with room for what it can add, unless the host is out of
    /// memory.
    pub fn begin_op(self, work: u64, inputs: usize, saved: usize) -> Option<()> {
        let mut store = self.store();
        store.work = store.work.saturating_add(work);
        store.graph.clock = store.graph.clock.saturating_add(work);
        if let Some(trace) = &mut store.trace {
            trace.work = trace.work.saturating_add(work);
        }
        store.reserve(inputs + saved + 1, 2 * inputs)
    }

    /// Ends an op, and checks that its bookkeeping has left the workspace within its budget.
    #[track_caller]
    pub fn end_op(self) -> Result<()> {
        let abandoned = iter::from_fn(|| self.store().abandoned_constant());
        abandoned.for_each(|id| drop_buffers(self.0.arena(), id));
        self.0.arena().check_budget()
    }

    /// Names a value that cannot be made again, unless its buffer could end before this cycle.
    pub fn constant(self, buffer: &SharedBuffer<'_>) -> Option<Tracked<'s>> {
        let is_local = self.owns(buffer);
        (is_local || buffer.needs_no_scope()).then(|| {
            let id = (self.store()).add((iter::once(buffer.len()), is_local), None, []);
            self.first_part(id)
        })
    }

    /// Names a value that `work` makes from `inputs`, and whose buffers have these lengths and will
    /// lie in this workspace. The handle is to the first of them.
    pub fn result<'a>(
        self,
        lens: impl Iterator<Item = usize>,
        work: u64,
        inputs: impl Iterator<Item = &'a Tracked<'s>>,
    ) -> Tracked<'s>
    where
        's: 'a,
    {
        let inputs = inputs.filter(|input| input.belongs_to(self));
        let ids = inputs.map(|input| input.value);
        let id = self.store().add((lens, true), Some(work), ids);
        self.first_part(id)
    }

    fn first_part(self, id: Id) -> Tracked<'s> {
        let part = self.store().holders[id as usize].first_part;
        self.handle(id, part, Role::Name)
    }

    fn handle(self, value: Id, part: Id, role: Role) -> Tracked<'s> {
        count(&mut self.store(), value, role, 1);
        Tracked {
            tracker: self,
            value,
            part,
            role,
        }
    }

    fn store(self) -> RefMut<'s, Store> {
        self.0.arena().store()
    }
}

fn count(store: &mut Store, id: Id, role: Role, change: i32) {
    let changed = |count: u32| count.checked_add_signed(change).expect("too many handles");
    let holders = &mut store.holders[id as usize];
    holders.handles = changed(holders.handles);
    match role {
        Role::Name => {}
        Role::Input => holders.readers = changed(holders.readers),
        Role::Saved => {
            let saves = changed(store.graph.value(id).saves);
            store.graph.set_saves(id, saves);
            store.note(id, ValueChange::Saves(saves));
        }
    }
}

impl<'s> Tracked<'s> {
    /// Whether it is a value of this tracker's workspace.
    pub fn belongs_to(&self, tracker: Tracker<'_>) -> bool {
        ptr::eq(self.tracker.0.arena(), tracker.0.arena())
    }

    /// Another handle, for an op that has the value in `buffer` now. The store keeps that if it
    /// needs to.
    ///
    /// # Panics
    /// If `buffer` cannot be this value's.
    pub fn hold(&self, role: Role, buffer: &SharedBuffer<'_>) -> Self {
        let held = self.tracker.handle(self.value, self.part, role);
        let mut store = self.tracker.store();
        store.graph.touch(self.value);
        store.note(self.value, ValueChange::Used);
        // A recording must not keep a constant longer than the cycle would.
        let keeps = store.is_needed(self.value) && (role == Role::Saved || self.tracker.evicts());
        drop(store);
        assert!(!keeps || self.put(buffer));
        held
    }

    /// A handle to the value's next buffer, if it has another.
    pub fn next_part(&self) -> Option<Self> {
        let part = self.tracker.store().next_part(self.part)?;
        Some(self.tracker.handle(self.value, part, Role::Name))
    }

    /// The buffer, unless it was evicted. It stays while the result lives.
    pub fn get(&self) -> Option<SharedBuffer<'s>> {
        let mut store = self.tracker.store();
        store.graph.touch(self.value);
        store.parts[self.part as usize].buffer.clone()
    }

    /// Notes that the value's op runs again until the result is dropped. It is an error if the
    /// cycle has repeated too much.
    #[track_caller]
    pub fn repeat(&self) -> Result<Repeating<'s>> {
        let mut store = self.tracker.store();
        if store.repeated_work / MOST_REPEATS > store.work {
            let bytes = store.bytes_for_square_root_schedule();
            // The next pass in this cycle starts afresh.
            (store.work, store.repeated_work) = (0, 0);
            drop(store);
            return Err(self.tracker.0.arena().refuse_thrashing(MOST_REPEATS, bytes));
        }
        let work = store.graph.value(self.value).cost;
        store.repeated_work = store.repeated_work.saturating_add(work);
        store.graph.clock = store.graph.clock.saturating_add(work);
        if let Some(trace) = &mut store.trace {
            trace.repeated_work = trace.repeated_work.saturating_add(work);
        }
        store.is_repeating = true;
        Ok(Repeating(self.tracker))
    }

    /// Notes that a backward rule is about to read the value.
    pub fn announce_read(&self) {
        self.tracker.store().note(self.value, ValueChange::Read);
    }

    /// Puts the value back unless it is present, and says whether `buffer` can be the value's.
    #[must_use]
    pub fn put(&self, buffer: &SharedBuffer<'_>) -> bool {
        let is_local = self.tracker.owns(buffer);
        let mut store = self.tracker.store();
        let part = &store.parts[self.part as usize];
        let fits = part.len == buffer.len()
            && store.graph.value(self.value).is_local == is_local
            && (is_local || buffer.needs_no_scope());
        if fits && part.buffer.is_none() {
            // SAFETY: the buffer needs no scope, or else is valid until this workspace's cycle ends.
            // The store lends it only through handles that keep the cycle open, and forgets it then.
            let kept = unsafe {
                mem::transmute::<SharedBuffer<'_>, SharedBuffer<'static>>(buffer.clone())
            };
            store.fill(self.value, self.part, kept);
        }
        fits
    }
}

impl Drop for Tracked<'_> {
    fn drop(&mut self) {
        let (id, arena, mut store) = (self.value, self.tracker.0.arena(), self.tracker.store());
        let was_needed = store.is_needed(id);
        count(&mut store, id, self.role, -1);
        let is_last = store.holders[id as usize].handles == 0;
        if is_last || (was_needed && !store.is_needed(id)) {
            drop(store);
            drop_buffers(arena, id);
            if is_last {
                arena.store().remove(id);
            }
        }
    }
}

/// Drops the store's handles on a value's buffers, outside its borrow.
fn drop_buffers(arena: &Arena, id: Id) {
    let mut store = arena.store();
    // A source's code may drop handles meanwhile, and the value must outlast this loop.
    store.holders[id as usize].handles += 1;
    let mut next = Some(store.holders[id as usize].first_part);
    while let Some(part) = next {
        next = store.next_part(part);
        let buffer = store.empty(id, part);
        drop(store);
        drop(buffer);
        store = arena.store();
    }
    store.holders[id as usize].handles -= 1;
}

/// Gives up one saved value, and says whether there was one.
pub(crate) fn evict_one(arena: &Arena) -> bool {
    let chosen = arena.store().choose();
    chosen.inspect(|&id| drop_buffers(arena, id)).is_some()
}

impl fmt::Debug for Tracker<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracker").finish_non_exhaustive()
    }
}

impl fmt::Debug for Tracked<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tracked({}, {:?})", self.value, self.role)
    }
}
