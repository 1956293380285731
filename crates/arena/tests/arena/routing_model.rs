//! Seeded random programs on the global allocator, against a plain list of what is alive.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::hint::black_box;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::{slice, thread};

use ndspace_arena::{Config, DebugMode, Workspace};

use crate::support::*;

const SMALLEST: usize = 16 << 10;
const WORKSPACES: usize = 3;

/// An allocation whose every byte is its stamp.
struct Allocation {
    start: *mut u8,
    layout: Layout,
    stamp: u8,
    /// The slot of the workspace that counts it.
    owner: Option<usize>,
}

// SAFETY: it owns its bytes.
unsafe impl Send for Allocation {}

impl Allocation {
    fn new(layout: Layout, is_zeroed: bool, stamp: u8) -> Self {
        let allocate = if is_zeroed {
            alloc::alloc_zeroed
        } else {
            alloc::alloc
        };
        // SAFETY: the size is not zero.
        let start = black_box(unsafe { allocate(layout) });
        let mut new = Self {
            start,
            layout,
            stamp: 0,
            owner: None,
        };
        new.check(if is_zeroed { layout.size() } else { 0 });
        new.fill(stamp);
        new
    }

    fn resize(&mut self, bytes: usize) {
        let kept = bytes.min(self.layout.size());
        // SAFETY: it is a live allocation with this layout, and the size is small and not zero.
        self.start = unsafe { alloc::realloc(self.start, self.layout, bytes) };
        self.layout = Layout::from_size_align(bytes, self.layout.align()).unwrap();
        self.check(kept);
        self.fill(self.stamp);
    }

    fn fill(&mut self, stamp: u8) {
        self.stamp = stamp;
        // SAFETY: the bytes are its own.
        unsafe { self.start.write_bytes(stamp, self.layout.size()) };
    }

    fn check(&self, bytes: usize) {
        assert!(!self.start.is_null() && self.start.addr().is_multiple_of(self.layout.align()));
        // SAFETY: that many bytes have been written.
        let found = unsafe { slice::from_raw_parts(self.start, bytes) };
        let expected = [self.stamp; 4096];
        assert!(
            found
                .chunks(4096)
                .all(|chunk| *chunk == expected[..chunk.len()]),
            "overwritten"
        );
    }

    fn addresses(&self) -> std::ops::Range<usize> {
        self.start.addr()..self.start.addr() + self.layout.size()
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.check(self.layout.size());
        // SAFETY: it is a live allocation with this layout.
        unsafe { alloc::dealloc(self.start, self.layout) };
    }
}

struct Program {
    random: u64,
    workspaces: [(Workspace, usize); WORKSPACES],
    /// The slots of the open routes, the innermost last.
    routes: Vec<usize>,
    live: Vec<Allocation>,
    threads: Vec<thread::JoinHandle<()>>,
    routed: usize,
}

/// A workspace, and the most that it may hold.
fn bounded(kind: usize) -> (Workspace, usize) {
    let bound = MIB / 2;
    let (config, bound) = match kind % 6 {
        0 => (Config::learning(), usize::MAX),
        1 => (Config::planned().shrink_after(1), usize::MAX),
        2 => (Config::learning().debug(DebugMode::Poison), usize::MAX),
        3 => (Config::learning().limit(bound), bound),
        4 => (Config::strict(bound), bound),
        _ => (Config::strict(bound).limit(bound).prefault(), bound),
    };
    (workspace(config), bound)
}

impl Program {
    fn below(&mut self, bound: usize) -> usize {
        self.random = (self.random.wrapping_mul(6_364_136_223_846_793_005)).wrapping_add(1);
        (self.random >> 33) as usize % bound
    }

    fn size(&mut self) -> usize {
        match self.below(4) {
            0 => 1 + self.below(SMALLEST),
            1 => SMALLEST - 1 + self.below(3),
            _ => SMALLEST + self.below(200_000),
        }
    }

    fn any(&mut self) -> Option<Allocation> {
        let index = self.below(self.live.len().max(1));
        (!self.live.is_empty()).then(|| self.live.swap_remove(index))
    }

    /// Keeps what `make` gives, which must be routed unless it is small or a refusal was counted.
    fn keep(&mut self, make: impl FnOnce() -> Allocation) {
        let route = self.routes.last().copied();
        let refusals = || route.map(|slot| self.workspaces[slot].0.stats().heap_fallbacks);
        let before = refusals();
        let mut new = make();
        let was_refused = refusals() != before;
        assert!(!was_refused || route.is_some_and(|slot| self.workspaces[slot].1 < usize::MAX));
        new.owner = route.filter(|_| new.layout.size() >= SMALLEST && !was_refused);
        self.routed += usize::from(new.owner.is_some());
        let own = new.addresses();
        let mut others = self.live.iter().map(Allocation::addresses);
        assert!(others.all(|it| it.end <= own.start || own.end <= it.start));
        self.live.push(new);
    }

    fn run(&mut self, steps: usize) {
        for _ in 0..steps {
            self.step();
            // The counters are exact only while no other thread is freeing.
            if self.threads.len() > 2 || self.below(4) == 0 {
                self.threads.drain(..).for_each(|it| it.join().unwrap());
            }
            self.check_counters();
        }
    }

    fn step(&mut self) {
        let (slot, size) = (self.below(WORKSPACES), self.size());
        match self.below(20) {
            0..6 if self.live.len() < 24 => {
                let align = 1 << [0, 3, 6, 7, 12, 16][self.below(6)];
                let layout = Layout::from_size_align(size, align).unwrap();
                let (is_zeroed, stamp) = (self.below(3) == 0, 1 + self.below(250) as u8);
                self.keep(|| Allocation::new(layout, is_zeroed, stamp));
            }
            0..9 => drop(self.any()),
            9..13 => {
                if let Some(mut one) = self.any() {
                    self.keep(|| {
                        one.resize(size);
                        one
                    });
                }
            }
            13 => {
                let mut sent = self.any();
                self.threads.push(thread::spawn(move || {
                    let (own, _) = bounded(size);
                    if let Some(one) = sent.as_mut().filter(|_| size % 4 > 0) {
                        own.route(|| one.resize(size));
                    }
                }));
            }
            14 => self.workspaces[slot].0.trim().unwrap(),
            15 if !self.routes.contains(&slot) => {
                self.workspaces[slot] = bounded(size);
                let orphans = self.live.iter_mut().filter(|it| it.owner == Some(slot));
                orphans.for_each(|it| it.owner = None);
            }
            _ if self.routes.len() < 3 => self.route(slot),
            _ => {}
        }
    }

    fn route(&mut self, slot: usize) {
        let (workspace, steps) = (self.workspaces[slot].0.clone(), self.below(8));
        let panics = self.below(5) == 0;
        self.routes.push(slot);
        let body = || {
            self.run(steps);
            if panics {
                resume_unwind(Box::new(()));
            }
        };
        match catch_unwind(AssertUnwindSafe(|| workspace.route(body))) {
            Err(failure) if !failure.is::<()>() => resume_unwind(failure),
            _ => self.routes.pop(),
        };
    }

    fn check_counters(&self) {
        for (slot, (workspace, bound)) in self.workspaces.iter().enumerate() {
            let own = self.live.iter().filter(|it| it.owner == Some(slot));
            let live: usize = own.map(|it| it.layout.size().next_multiple_of(64)).sum();
            let stats = workspace.stats();
            assert!(
                stats.live_bytes == live || !self.threads.is_empty(),
                "{live}: {stats}"
            );
            assert!(
                (stats.live_bytes..=*bound).contains(&stats.held_bytes),
                "{stats}"
            );
        }
    }
}

#[test]
fn random_programs_match_the_model() {
    for seed in 0..24 {
        let mut program = Program {
            random: seed as u64,
            workspaces: [0, 1, 3].map(|kind| bounded(seed + kind)),
            routes: Vec::new(),
            live: Vec::new(),
            threads: Vec::new(),
            routed: 0,
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| program.run(120)));
        assert!(outcome.is_ok(), "seed {seed}");
        program.threads.drain(..).for_each(|it| it.join().unwrap());
        assert!(program.routed > 20, "seed {seed}");
    }
}
