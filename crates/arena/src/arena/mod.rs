//! A workspace's state, and the ways that an allocation can go.
//!
//! ```text
//! SharedBuffer::allocate
//! ├─ the home is the heap, another thread's, or a bypass ─────── buffers::heap
//! │    (unasked, inside a scope, it is counted or refused)       fallback
//! ├─ the fast path: a scope's buffer, in the block               fast_path
//! │  ├─ the buffer dropped last is the best fit ──────────────── takes over its header and bytes
//! │  ├─ a plan that is replayed exactly has it next ──────────── takes the plan's offset
//! │  └─ the online placer has room ───────────────────────────── takes a good fit
//! └─ the slow path: first takes back other threads' drops        slow_path
//!    ├─ there is a budget: evicts saved values until it fits ─── an offset or an error   budget
//!    ├─ the strategy has room: online, planned or ring ───────── takes an offset
//!    └─ the block is full                                        overflow
//!       ├─ the workspace is frozen ───────────────────────────── an error made ahead     freeze
//!       ├─ Spill::Fail ───────────────────────────────────────── an error
//!       ├─ Spill::Wait ───────────────────────────────────────── tries again after each drop
//!       └─ Spill::External or Spill::Reallocate
//!          ├─ the limit has room ─────────────────────────────── a spill
//!          ├─ it has room once the unused block is given up ──── a spill
//!          └─ otherwise ──────────────────────────────────────── an error
//! ```
//!
//! A request that fails changes no buffer. The block is sized when a [`cycle`] ends, by [`resize`];
//! [`provisional`] has the two cases in which it changes sooner.
//!
//! Sources and subscribers may call back in, so each borrow of the ledger ends before they run,
//! and the state is whole whenever they do. [`overflow`] holds no borrow and no grant while it
//! decides, so buffers may be dropped there.
#![allow(unsafe_code)]

mod budget;
mod counts;
mod cycle;
mod fallback;
mod fast_path;
mod freeze;
mod handover;
mod overflow;
mod planning;
mod provisional;
mod recording;
mod resize;
mod routed;
mod slow_path;

use std::alloc::Layout;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::panic::Location;
use std::ptr::NonNull;

use self::budget::Budget;
pub(crate) use self::handover::MovableWorkspace;
pub use self::recording::Labeller;
use self::recording::RecordingState;
use self::routed::Routing;
use crate::attachments::Attachments;
use crate::blocks::allocator::BlockAllocator;
use crate::bookkeeping::RecordAllocator;
use crate::buffers::header::{Header, HeaderFlags};
use crate::buffers::mailbox::Mailbox;
use crate::buffers::ring_headers::RingHeaders;
use crate::config::WorkspaceKind;
use crate::debug::DebugModes;
use crate::events::EnteredSpan;
use crate::eviction::store::Store;
use crate::ledger::Ledger;
use crate::plan::Planner;
use crate::refusals::Refusals;
use crate::sizing::Sizing;
use crate::strategy::{AnyStrategy, Online, Planned, Ring};
use crate::sync::{Arc, Parker};
use crate::{Config, Result, Stats, out_of_memory, thread};

const HEADER: Layout = Layout::new::<Header>();

/// Other threads may read the first group of fields, which never change, and nothing else.
pub(crate) struct Arena {
    owner: u64,
    pub(crate) mailbox: Arc<Mailbox>,
    /// As the user gave it. `kind` and `debug` also take the environment into account.
    pub(crate) config: Config,
    pub(crate) kind: WorkspaceKind,
    pub(crate) debug: DebugModes,
    /// Those of a header that the fast path makes.
    pub(crate) flags: HeaderFlags,
    /// The alignment less one, and its complement, so that rounding takes two instructions.
    low_bits: usize,
    high_bits: usize,

    /// It is a scoped workspace, that has no budget, and neither poisons nor records.
    allows_fast_path: Cell<bool>,
    /// The buffer that the fast path dropped last. The ledger has yet to hear of that.
    parked: Cell<Option<NonNull<Header>>>,
    ledger: RefCell<Ledger>,
    sizing: RefCell<Sizing>,
    blocks: std::sync::Arc<BlockAllocator>,
    pub(crate) records: RecordAllocator,
    ring_headers: RefCell<RingHeaders>,
    parker: Parker,
    pub(crate) attachments: Attachments,
    routing: Routing,
    /// Set when the workspace is frozen.
    refusals: OnceCell<Box<Refusals>>,

    pub(crate) budget: Option<Budget>,
    /// The graph hands what it saves to `store`, for a budget or a recording.
    pub(crate) tracks_values: Cell<bool>,
    store: RefCell<Store>,

    pub(crate) guards: Cell<usize>,
    /// How many guards have closed without ending the open cycle.
    closed_guards: Cell<usize>,
    pub(crate) open_cycle: thread::OpenCycle,
    pub(crate) span: Cell<Option<EnteredSpan>>,

    /// The open cycle or the next is to be recorded.
    is_recording: Cell<bool>,
    recording: RefCell<RecordingState>,
    reported_fallbacks: RefCell<BTreeSet<&'static Location<'static>>>,
    reported_copies: RefCell<BTreeSet<&'static Location<'static>>>,
}

impl Arena {
    pub(crate) fn new(id: Option<&str>, config: &Config) -> Result<Self> {
        config.validate()?;
        out_of_memory::prepare();
        let debug = DebugModes::in_force(config)?;
        let kind = if debug.bypasses {
            WorkspaceKind::Bypass
        } else {
            config.kind
        };
        let alignment = config.memory.alignment();
        let strategy = match kind {
            WorkspaceKind::Ring => AnyStrategy::Ring(Box::new(Ring::new())),
            WorkspaceKind::Scoped if config.is_planned && !debug.spills_everything => {
                let on_host = config.budget.filter(|_| config.memory.device().is_none());
                let most = on_host.map_or(usize::MAX, crate::budget::most_planned_buffers);
                let planner = Planner::new(alignment, most, config.packing_effort);
                AnyStrategy::Planned(Box::new(Planned::new(planner)))
            }
            _ => AnyStrategy::Online(Online::new()),
        };
        let blocks = BlockAllocator::new(id, config, debug);
        let budget = Budget::new(config, debug, &blocks);
        let mut flags = HeaderFlags::new(config.memory);
        flags.may_park = kind == WorkspaceKind::Scoped && !debug.poisons && budget.is_none();
        let parker = Parker::new();
        let arena = Self {
            owner: thread::id(),
            mailbox: Arc::new(Mailbox::new(id, parker.unparker().clone())),
            config: config.clone(),
            kind,
            debug,
            flags,
            low_bits: alignment - 1,
            high_bits: !(alignment - 1),
            allows_fast_path: Cell::new(flags.may_park),
            parked: Cell::new(None),
            ledger: RefCell::new(Ledger::new(strategy)),
            sizing: RefCell::new(Sizing::new(config)),
            blocks,
            tracks_values: Cell::new(budget.is_some()),
            budget,
            store: RefCell::default(),
            records: RecordAllocator::new(),
            ring_headers: RefCell::default(),
            parker,
            attachments: Attachments::default(),
            routing: Routing::default(),
            refusals: OnceCell::new(),
            guards: Cell::new(0),
            closed_guards: Cell::new(0),
            open_cycle: thread::OpenCycle::default(),
            span: Cell::new(None),
            is_recording: Cell::new(false),
            recording: RefCell::default(),
            reported_fallbacks: RefCell::default(),
            reported_copies: RefCell::default(),
        };
        arena.reserve_as_configured()?;
        arena.take_first_block()?;
        Ok(arena)
    }

    #[inline]
    pub(crate) fn is_on_this_thread(&self) -> bool {
        thread::is_current(self.owner)
    }

    pub(crate) fn id(&self) -> Option<&str> {
        self.mailbox.id.as_deref()
    }

    pub(crate) fn stats(&self) -> Stats {
        self.collect_mail();
        self.release_parked();
        self.drop_retired();
        self.publish();
        let ledger = self.ledger.borrow();
        self.with_routed(Stats {
            held_bytes: self.blocks.counters.held(),
            cached_bytes: self.blocks.counters.cached(),
            bookkeeping_bytes: self.bookkeeping_bytes(&ledger),
            ..ledger.snapshot()
        })
    }

    /// Shows the counters to the process-wide report.
    pub(crate) fn publish(&self) {
        self.release_parked();
        let ledger = self.ledger.borrow();
        let bookkeeping = self.bookkeeping_bytes(&ledger);
        self.publish_with_routed(&ledger.snapshot(), bookkeeping);
    }

    #[inline]
    fn bookkeeping_bytes(&self, ledger: &Ledger) -> usize {
        let headers = self.records.bytes() + self.ring_headers.borrow().bytes();
        let eviction = (self.budget.as_ref()).map_or(0, |budget| {
            budget.table_bytes() + self.store.borrow().table_bytes()
        });
        headers + eviction + ledger.bookkeeping_bytes(self.blocks.padding())
    }

    fn alignment(&self) -> usize {
        self.low_bits + 1
    }

    /// What a buffer of `bytes` counts as. An overflow gives zero.
    #[inline(always)]
    fn aligned(&self, bytes: usize) -> usize {
        bytes.wrapping_add(self.low_bits) & self.high_bits
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        self.blocks.close();
    }
}
