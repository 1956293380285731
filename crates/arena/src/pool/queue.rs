//! The requests that wait for a pool, in order of arrival.

use std::collections::VecDeque;
use std::task::Waker;

pub(super) struct Waiter {
    number: u64,
    pub(super) bytes: usize,
    pub(super) waker: Waker,
}

/// A waiter that is no longer listed has been admitted, unless it has withdrawn itself.
#[derive(Default)]
pub(super) struct WaitQueue {
    /// Their numbers ascend.
    waiters: VecDeque<Waiter>,
    arrivals: u64,
}

impl WaitQueue {
    pub(super) fn len(&self) -> usize {
        self.waiters.len()
    }

    /// Adds a waiter, and gives its number.
    pub(super) fn push(&mut self, bytes: usize, waker: Waker) -> u64 {
        self.arrivals += 1;
        let number = self.arrivals;
        self.waiters.push_back(Waiter {
            number,
            bytes,
            waker,
        });
        number
    }

    /// The first waiter, if `room` is enough for it. No later one may pass it.
    pub(super) fn pop_within(&mut self, room: usize) -> Option<Waiter> {
        let fits = self.waiters.front()?.bytes <= room;
        fits.then(|| self.waiters.pop_front())?
    }

    pub(super) fn get(&mut self, number: u64) -> Option<&mut Waiter> {
        self.waiters.get_mut(self.position(number)?)
    }

    pub(super) fn remove(&mut self, number: u64) -> Option<Waiter> {
        self.waiters.remove(self.position(number)?)
    }

    fn position(&self, number: u64) -> Option<usize> {
        let found = self.waiters.binary_search_by_key(&number, |it| it.number);
        found.ok()
    }
}
