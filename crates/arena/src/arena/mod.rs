//! A workspace's state and its cycles.
//!
//! Sources and subscribers may call back in, so each borrow of the ledger ends before they run,
//! and the state is whole whenever they do.
#![allow(unsafe_code)]

mod overflow;
mod planning;
mod resize;
mod usual;
mod watching;

use std::alloc::Layout;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::mem::MaybeUninit;
use std::panic::Location;
use std::ptr::NonNull;
use std::rc::Rc;

use tracing::span::EnteredSpan;

use self::watching::Watch;
use crate::blocks::host;
use crate::buffers::header::{Header, Mailbox, Owner};
use crate::buffers::records::RecordPool;
use crate::config::Kind;
use crate::debug::DebugModes;
use crate::placement::ledger::{Grant, Ledger};
use crate::placement::sizing::Sizing;
use crate::plan::Planner;
use crate::raw::Request;
use crate::report::board::Board;
use crate::sync::{Arc, AtomicUsize, Parker};
use crate::{Config, Error, Result, Stats, events, thread};

const HEADER: Layout = Layout::new::<Header>();
/// The most headers that a ring makes before they are needed.
const MOST_HEADERS_AHEAD: usize = 1024;

/// Other threads may use `owner` and `mailbox`, which never change, and nothing else.
pub(crate) struct Arena {
    owner: u64,
    pub(crate) mailbox: Arc<Mailbox>,
    /// As the user gave it. `kind` and `debug` also take the environment into account.
    pub(crate) config: Config,
    pub(crate) kind: Kind,
    debug: DebugModes,
    /// Requests get a scoped header, and no recorder is at work.
    is_plain: Cell<bool>,
    /// The usual buffer that was dropped last. The ledger has yet to hear of that.
    parked: Cell<Option<NonNull<Header>>>,
    /// The open cycle or the next is to be recorded.
    is_watched: Cell<bool>,
    watch: RefCell<Watch>,
    pub(crate) device: Option<u32>,
    alignment: usize,
    ledger: RefCell<Ledger>,
    sizing: RefCell<Sizing>,
    board: std::sync::Arc<Board>,
    pub(crate) records: RecordPool,
    ring_headers: RefCell<RingHeaders>,
    parker: Parker,
    pub(crate) guards: Cell<usize>,
    /// When the open cycle began, among this thread's cycles.
    pub(crate) rank: Cell<u64>,
    pub(crate) older: thread::Older,
    pub(crate) span: Cell<Option<EnteredSpan>>,
    reported_fallbacks: RefCell<BTreeSet<&'static Location<'static>>>,
    reported_copies: RefCell<BTreeSet<&'static Location<'static>>>,
}

#[derive(Default)]
struct RingHeaders {
    #[expect(clippy::vec_box, reason = "each box leaves the pool on its own")]
    spare: Vec<Box<MaybeUninit<Header>>>,
    lent: usize,
    lent_this_cycle: usize,
}

impl Arena {
    pub(crate) fn new(id: Option<&str>, config: &Config) -> Result<Self> {
        config.validate()?;
        let debug = DebugModes::in_force(config)?;
        let kind = if debug.bypasses {
            Kind::Bypass
        } else {
            config.kind
        };
        let is_planned = config.is_planned && kind == Kind::Scoped && !debug.spills_everything;
        let planner = is_planned.then(|| Planner::new(config.memory.alignment()));
        let parker = Parker::new();
        let arena = Self {
            owner: thread::id(),
            mailbox: Arc::new(Mailbox::new(id, parker.unparker().clone())),
            config: config.clone(),
            kind,
            debug,
            is_plain: Cell::new(kind == Kind::Scoped),
            parked: Cell::new(None),
            is_watched: Cell::new(false),
            watch: RefCell::default(),
            device: config.memory.device(),
            alignment: config.memory.alignment(),
            ledger: RefCell::new(Ledger::new(kind, planner)),
            sizing: RefCell::new(Sizing::new(config)),
            board: Board::register(id, config),
            records: RecordPool::new(),
            ring_headers: RefCell::default(),
            parker,
            guards: Cell::new(0),
            rank: Cell::new(0),
            older: RefCell::new(None),
            span: Cell::new(None),
            reported_fallbacks: RefCell::default(),
            reported_copies: RefCell::default(),
        };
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
        self.publish();
        Stats {
            held_bytes: self.board.held(),
            ..self.ledger.borrow().snapshot()
        }
    }

    /// Shows the counters to the process-wide report.
    #[inline]
    pub(crate) fn publish(&self) {
        self.release_parked();
        self.board.publish(&self.ledger.borrow().snapshot());
    }

    /// Counts a guard in, and returns the number of the cycle that it begins, if it does.
    pub(crate) fn open(self: &Rc<Self>) -> Option<u64> {
        if self.guards.replace(self.guards.get() + 1) > 0 {
            return None;
        }
        self.rank.set(thread::push_open(self));
        let mut ledger = self.ledger.borrow_mut();
        ledger.begin_cycle();
        if self.is_watched.get() {
            self.begin_watching(&ledger);
        }
        Some(ledger.stats.cycles)
    }

    /// Counts a guard out, and ends the cycle with the last.
    ///
    /// # Safety
    ///
    /// It answers one call of `open`, and nothing borrows that guard any more.
    pub(crate) unsafe fn close(self: &Rc<Self>) {
        if self.guards.replace(self.guards.get() - 1) > 1 {
            return;
        }
        thread::remove_open(self);
        self.release_parked();
        if self.mailbox.has_mail() {
            self.take_back_mail();
        }
        // SAFETY: every user of a record borrowed a guard, and the mailbox holds no record now.
        unsafe { self.records.end_cycle() };
        let (change, notice) = {
            let (mut ledger, mut sizing) = (self.ledger.borrow_mut(), self.sizing.borrow_mut());
            if self.debug.poisons && self.kind == Kind::Scoped {
                // SAFETY: `poisons` is set for host memory only, and what is left was forgotten.
                ledger
                    .block()
                    .inspect(|block| unsafe { block.poison(ledger.top()) });
            }
            let mut usage = ledger.end_cycle();
            if self.is_watched.get() {
                self.end_watching(&ledger);
            }
            let notice = match ledger.planner {
                Some(_) => self.end_planned_cycle(&mut ledger, &mut sizing, &mut usage),
                None => None,
            };
            let change = sizing.end_cycle(&self.config, usage, &ledger.stats);
            ledger.want_slot(sizing.slot());
            self.board.publish(&ledger.stats);
            (change, notice)
        };
        self.drop_retired();
        if let Some(change) = change
            && let Err(error) = self.resize(change)
        {
            events::failed_resize(self, &error);
        }
        if self.kind == Kind::Ring {
            self.prepare_for_a_full_ring();
        }
        if let Some(notice) = notice {
            events::planning(self, notice);
        }
    }

    /// How full a ring gets depends on its readers' timing, so a steady cycle could be the first
    /// to need one more header. This makes them all ahead.
    fn prepare_for_a_full_ring(&self) {
        let (mut ledger, mut headers) = (self.ledger.borrow_mut(), self.ring_headers.borrow_mut());
        let cycles = ledger.stats.capacity / self.sizing.borrow().slot().max(self.alignment) + 1;
        let per_cycle = std::mem::take(&mut headers.lent_this_cycle);
        let wanted = cycles.saturating_mul(per_cycle).min(MOST_HEADERS_AHEAD);
        let missing = wanted.saturating_sub(headers.spare.len() + headers.lent);
        let room = missing + headers.lent;
        headers.spare.reserve(room);
        headers
            .spare
            .extend((0..missing).map(|_| Box::new_uninit()));
        ledger.reserve(wanted);
    }

    /// Makes a header with a count of one, and its bytes. A cycle must be open.
    pub(crate) fn allocate(&self, request: &Request<'_>) -> Result<NonNull<Header>> {
        self.collect_mail();
        self.release_parked();
        let grant = match self.aligned(request.bytes) {
            None => return Err(self.refusal(request)),
            Some(0) => Grant::empty(self.alignment),
            Some(size) => {
                let grant = self.ledger.borrow_mut().place(size);
                grant.map_or_else(|| self.overflow(request, size), Ok)?
            }
        };
        if self.is_watched.get() && request.bytes > 0 {
            return self.make_watched_header(request, grant);
        }
        self.make_header(request, grant)
    }

    #[inline]
    fn aligned(&self, bytes: usize) -> Option<usize> {
        Some(bytes.checked_add(self.alignment - 1)? & !(self.alignment - 1))
    }

    fn make_header(&self, request: &Request<'_>, grant: Grant) -> Result<NonNull<Header>> {
        let (header, owner) = if self.kind == Kind::Ring {
            (self.lend_header(), Owner::Ring(Arc::clone(&self.mailbox)))
        } else if let Some(record) = self.records.take(HEADER) {
            (record.cast(), Owner::Scope(NonNull::from(self)))
        } else {
            // The host is out of memory. The bytes come back when the cycle ends.
            return Err(self.refusal(request));
        };
        // SAFETY: the memory is unused, and has a header's layout.
        unsafe { header.write(self.header(request.bytes, grant, owner)) };
        Ok(header)
    }

    #[inline(always)]
    fn header(&self, len: usize, grant: Grant, owner: Owner) -> Header {
        Header {
            count: AtomicUsize::new(1),
            data: grant.data,
            len,
            memory: self.config.memory,
            device: self.device,
            owner,
            block: grant.block,
            ticket: grant.ticket,
            poisons: self.debug.poisons,
            is_borrowed: false,
            next: MaybeUninit::uninit(),
        }
    }

    fn lend_header(&self) -> NonNull<Header> {
        let mut headers = self.ring_headers.borrow_mut();
        headers.lent += 1;
        headers.lent_this_cycle += 1;
        let header = headers.spare.pop().unwrap_or_else(Box::new_uninit);
        NonNull::from(Box::leak(header)).cast()
    }

    #[cold]
    fn refusal(&self, request: &Request<'_>) -> Error {
        events::unavailable(request, self.config.memory, host::refusal())
    }

    /// Takes back a scoped buffer on the owning thread.
    ///
    /// # Safety
    ///
    /// The header is one of this cycle's records, and is not used again.
    pub(crate) unsafe fn release(&self, header: NonNull<Header>) {
        self.release_parked();
        // SAFETY: the caller says so.
        if unsafe { self.reclaim(header) } {
            self.finish_release(header);
        }
    }

    /// Gives the bytes to the ledger and the header to the records, and says whether the release
    /// needs finishing.
    ///
    /// # Safety
    ///
    /// As for `release`.
    #[inline(never)]
    unsafe fn reclaim(&self, header: NonNull<Header>) -> bool {
        // SAFETY: the header is still intact.
        let ticket = unsafe { &header.as_ref().ticket };
        let is_unusual = self.ledger.borrow_mut().release(ticket);
        // SAFETY: `allocate` took it with this layout, and a scoped header owns nothing.
        unsafe { self.records.put(header.cast(), HEADER) };
        is_unusual
    }

    #[cold]
    fn finish_release(&self, header: NonNull<Header>) {
        self.watch_release(header, &self.ledger.borrow());
        self.drop_retired();
    }

    #[inline]
    fn collect_mail(&self) {
        if self.mailbox.has_mail() {
            self.take_back_mail();
            self.drop_retired();
        }
    }

    /// Runs no foreign code, which could end the cycle under the rest of the list.
    #[inline(never)]
    fn take_back_mail(&self) {
        self.release_parked();
        let (mut ledger, mut headers) = (self.ledger.borrow_mut(), self.ring_headers.borrow_mut());
        self.mailbox.take_all(|header| {
            // SAFETY: a delivered header is intact and ours alone.
            if ledger.release(unsafe { &header.as_ref().ticket }) {
                self.watch_release(header, &ledger);
            }
            if self.kind == Kind::Ring {
                // SAFETY: `lend_header` leaked this box, and the header in it owns nothing.
                let header = unsafe { Box::from_raw(header.cast().as_ptr()) };
                headers.spare.push(header);
                headers.lent -= 1;
            } else {
                // SAFETY: the mailbox is emptied as each cycle ends, so the record is of this one.
                unsafe { self.records.put(header.cast(), HEADER) };
            }
        });
    }

    #[inline(never)]
    fn drop_retired(&self) {
        let pop = || self.ledger.borrow_mut().pop_retired();
        while let Some(block) = pop() {
            drop(block);
        }
    }
}
