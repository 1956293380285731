//! What the documentation says of ownership and counters, in plain data.

use std::ops::Range;
use std::rc::{Rc, Weak};

use ndspace::Stats;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Scoped,
    Ring,
    Bypass,
}

/// The index of a workspace, or `None` for the heap.
pub type Place = Option<usize>;

/// It is alive while a handle to it is, as the real one.
pub struct SharedBuffer {
    pub owner: Place,
    bytes: Range<usize>,
}

#[derive(Default)]
struct Counters {
    guards: usize,
    /// When the open cycle began.
    rank: usize,
    cycles: u64,
    peak: usize,
    cycle_sum: usize,
    largest_sum: usize,
    heap_fallbacks: u64,
}

pub struct Model {
    pub kinds: [Kind; 3],
    counters: [Counters; 3],
    buffers: Vec<Weak<SharedBuffer>>,
    forgotten: Vec<Rc<SharedBuffer>>,
    cycles_begun: usize,
}

impl Model {
    pub fn new(kinds: [Kind; 3]) -> Self {
        Self {
            kinds,
            counters: Default::default(),
            buffers: Vec::new(),
            forgotten: Vec::new(),
            cycles_begun: 0,
        }
    }

    pub fn open(&mut self, workspace: usize) {
        let counters = &mut self.counters[workspace];
        counters.guards += 1;
        if counters.guards == 1 {
            self.cycles_begun += 1;
            (counters.rank, counters.cycle_sum) = (self.cycles_begun, 0);
        }
    }

    pub fn close(&mut self, workspace: usize) {
        let counters = &mut self.counters[workspace];
        counters.guards -= 1;
        if counters.guards == 0 {
            (counters.rank, counters.cycles) = (0, counters.cycles + 1);
            if self.kinds[workspace] == Kind::Scoped {
                self.forgotten
                    .retain(|buffer| buffer.owner != Some(workspace));
            }
        }
    }

    pub fn forget(&mut self, buffer: Rc<SharedBuffer>) {
        self.forgotten.push(buffer);
    }

    pub fn newest(&self, homes: impl IntoIterator<Item = usize>) -> Place {
        let open = homes
            .into_iter()
            .filter(|&home| self.counters[home].guards > 0);
        open.max_by_key(|&home| self.counters[home].rank)
    }

    /// Who owns what is made in `home`.
    pub fn owner(&self, home: Place) -> Place {
        home.filter(|&workspace| self.kinds[workspace] != Kind::Bypass)
    }

    pub fn is_scoped(&self, buffer: &SharedBuffer) -> bool {
        buffer
            .owner
            .is_some_and(|owner| self.kinds[owner] == Kind::Scoped)
    }

    /// The workspace that counts a result made in `home` as a heap fallback.
    pub fn blamed(&self, home: Place) -> Place {
        self.owner(self.newest(0..3)).filter(|_| home.is_none())
    }

    pub fn count_fallback(&mut self, workspace: usize) {
        self.counters[workspace].heap_fallbacks += 1;
    }

    pub fn cycles(&self, workspace: usize) -> u64 {
        self.counters[workspace].cycles
    }

    /// Records a new buffer, which must be aligned and overlap no live one.
    pub fn add(&mut self, home: Place, bytes: Range<usize>) -> Rc<SharedBuffer> {
        assert_eq!(bytes.start % 64, 0);
        self.buffers.retain(|buffer| buffer.strong_count() > 0);
        for other in self.buffers.iter().filter_map(Weak::upgrade) {
            let shared = bytes.start.max(other.bytes.start)..bytes.end.min(other.bytes.end);
            assert!(shared.is_empty(), "two live buffers overlap");
        }
        let owner = self.owner(home);
        let buffer = Rc::new(SharedBuffer { owner, bytes });
        self.buffers.push(Rc::downgrade(&buffer));
        if let Some(workspace) = owner {
            let live = self.live(workspace);
            let counters = &mut self.counters[workspace];
            counters.peak = counters.peak.max(live);
            counters.cycle_sum += buffer.bytes.len().next_multiple_of(64);
            counters.largest_sum = counters.largest_sum.max(counters.cycle_sum);
        }
        buffer
    }

    fn live(&self, workspace: usize) -> usize {
        let buffers = self.buffers.iter().filter_map(Weak::upgrade);
        let own = buffers.filter(|buffer| buffer.owner == Some(workspace));
        own.map(|buffer| buffer.bytes.len().next_multiple_of(64))
            .sum()
    }

    pub fn check(&self, workspace: usize, stats: &Stats) {
        let expected = &self.counters[workspace];
        assert_eq!(
            (stats.live_bytes, stats.peak_live_bytes, stats.cycle_bytes),
            (self.live(workspace), expected.peak, expected.largest_sum)
        );
        assert_eq!(
            (stats.cycles, stats.heap_fallbacks),
            (expected.cycles, expected.heap_fallbacks)
        );
        assert!(stats.required_bytes >= stats.peak_live_bytes);
        if stats.live_bytes == 0 {
            assert_eq!(stats.held_bytes, stats.capacity);
        }
    }
}
