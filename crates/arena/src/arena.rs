//! A workspace's state and its cycles.
//!
//! Sources and subscribers may call back in, so each borrow of the ledger ends before they run,
//! and the state is whole whenever they do.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::mem::MaybeUninit;
use std::panic::Location;
use std::ptr::NonNull;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tracing::span::EnteredSpan;

use crate::config::Kind;
use crate::events::{self, Name};
use crate::header::{Header, Mailbox, Owner};
use crate::ledger::{Grant, Ledger};
use crate::memory::Block;
use crate::raw::Request;
use crate::records::RecordPool;
use crate::sync::{Arc, AtomicUsize, Parker};
use crate::{Config, Error, Result, Spill, Stats, host, thread};

const HEADER: Layout = Layout::new::<Header>();
/// The most headers that a ring makes before they are needed.
const MOST_HEADERS_AHEAD: usize = 1024;

/// Other threads may use `owner` and `mailbox`, which never change, and nothing else.
pub(crate) struct Arena {
    owner: u64,
    pub(crate) mailbox: Arc<Mailbox>,
    pub(crate) config: Config,
    device: Option<u32>,
    alignment: usize,
    ledger: RefCell<Ledger>,
    pub(crate) records: RecordPool,
    ring_headers: RefCell<RingHeaders>,
    parker: Parker,
    pub(crate) guards: Cell<usize>,
    /// When the open cycle began, among this thread's cycles.
    pub(crate) rank: Cell<u64>,
    pub(crate) older: thread::Older,
    pub(crate) span: Cell<Option<EnteredSpan>>,
    reported_fallbacks: RefCell<BTreeSet<&'static Location<'static>>>,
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
        let (memory, capacity) = (config.memory, config.initial_capacity());
        let mut ledger = Ledger::new(config);
        if capacity > 0 {
            let block = Block::new(memory, capacity).map_err(|cause| {
                let name = Name(id);
                let message = format!(
                    "{name} needs {capacity} bytes, which cannot be had on {memory}; ask for fewer"
                );
                Error::new(cause.kind(), message).with_source(cause)
            })?;
            ledger.install(Arc::new(block));
        }
        let parker = Parker::new();
        Ok(Self {
            owner: thread::id(),
            mailbox: Arc::new(Mailbox::new(id, parker.unparker().clone())),
            config: config.clone(),
            device: memory.device(),
            alignment: memory.alignment(),
            ledger: RefCell::new(ledger),
            records: RecordPool::new(),
            ring_headers: RefCell::default(),
            parker,
            guards: Cell::new(0),
            rank: Cell::new(0),
            older: RefCell::new(None),
            span: Cell::new(None),
            reported_fallbacks: RefCell::default(),
        })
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
        self.ledger.borrow().snapshot()
    }

    /// Counts a guard in, and returns the number of the cycle that it begins, if it does.
    pub(crate) fn open(self: &Rc<Self>) -> Option<u64> {
        if self.guards.replace(self.guards.get() + 1) > 0 {
            return None;
        }
        self.rank.set(thread::push_open(self));
        let mut ledger = self.ledger.borrow_mut();
        ledger.begin_cycle();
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
        if self.mailbox.has_mail() {
            self.take_back_mail();
        }
        // SAFETY: every user of a record borrowed a guard, and the mailbox holds no record now.
        unsafe { self.records.end_cycle() };
        let growth = {
            let mut ledger = self.ledger.borrow_mut();
            ledger.end_cycle();
            ledger.plan_growth(&self.config)
        };
        self.drop_retired();
        if let Some(capacity) = growth {
            self.grow(capacity);
        }
        if self.config.kind == Kind::Ring {
            self.prepare_for_a_full_ring();
        }
    }

    #[cold]
    fn grow(&self, to: usize) {
        let block = Block::new(self.config.memory, to);
        let from = self.ledger.borrow().stats.capacity;
        match block {
            // The source used this workspace meanwhile. A later cycle will ask again.
            Ok(_) if self.guards.get() > 0 || from >= to => {}
            Ok(block) => {
                self.ledger.borrow_mut().install(Arc::new(block));
                self.drop_retired();
                events::growth(self, from, to);
            }
            Err(error) => events::failed_growth(self, from, to, &error),
        }
    }

    /// How full a ring gets depends on its readers' timing, so a steady cycle could be the first
    /// to need one more header. This makes them all ahead.
    fn prepare_for_a_full_ring(&self) {
        let (mut ledger, mut headers) = (self.ledger.borrow_mut(), self.ring_headers.borrow_mut());
        let cycles = ledger.stats.capacity / ledger.stats.cycle_bytes.max(self.alignment) + 1;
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
        // The usual case goes first, so that its grant never passes through memory.
        if self.config.kind == Kind::Scoped
            && let Some(size @ 1..) = self.aligned(request.bytes)
        {
            let placed = self.ledger.borrow_mut().place_scoped(size);
            if let Some((data, range)) = placed {
                return self.make_header(request, Grant::in_block(data, size, range, None));
            }
        }
        self.allocate_in_general(request)
    }

    #[inline(never)]
    fn allocate_in_general(&self, request: &Request<'_>) -> Result<NonNull<Header>> {
        let grant = match self.aligned(request.bytes) {
            None => return Err(self.refusal(request)),
            Some(0) => Grant::empty(self.alignment),
            Some(size) => {
                let grant = self.ledger.borrow_mut().place(size);
                grant.map_or_else(|| self.overflow(request, size), Ok)?
            }
        };
        self.make_header(request, grant)
    }

    #[inline]
    fn aligned(&self, bytes: usize) -> Option<usize> {
        Some(bytes.checked_add(self.alignment - 1)? & !(self.alignment - 1))
    }

    #[inline(always)]
    fn make_header(&self, request: &Request<'_>, grant: Grant) -> Result<NonNull<Header>> {
        let Grant {
            data,
            ticket,
            block,
        } = grant;
        let (header, owner) = if self.config.kind == Kind::Ring {
            (self.lend_header(), Owner::Ring(Arc::clone(&self.mailbox)))
        } else if let Some(record) = self.records.take(HEADER) {
            (record.cast(), Owner::Scope(NonNull::from(self)))
        } else {
            // The host is out of memory. The bytes come back when the cycle ends.
            return Err(self.refusal(request));
        };
        let value = Header {
            count: AtomicUsize::new(1),
            data,
            len: request.bytes,
            memory: self.config.memory,
            device: self.device,
            owner,
            block,
            ticket,
            next: MaybeUninit::uninit(),
        };
        // SAFETY: the memory is unused, and has a header's layout.
        unsafe { header.write(value) };
        Ok(header)
    }

    fn lend_header(&self) -> NonNull<Header> {
        let mut headers = self.ring_headers.borrow_mut();
        headers.lent += 1;
        headers.lent_this_cycle += 1;
        let header = headers.spare.pop().unwrap_or_else(Box::new_uninit);
        NonNull::from(Box::leak(header)).cast()
    }

    #[cold]
    fn overflow(&self, request: &Request<'_>, size: usize) -> Result<Grant> {
        let grant = match self.config.spill {
            Spill::External | Spill::Reallocate => return self.spill(request, size),
            Spill::Fail => None,
            Spill::Wait(limit) => self.wait(size, limit),
        };
        grant.ok_or_else(|| events::full(self, request, size))
    }

    fn spill(&self, request: &Request<'_>, size: usize) -> Result<Grant> {
        let memory = self.config.memory;
        let block = Block::new(memory, size);
        let block = Arc::new(block.map_err(|cause| events::unavailable(request, memory, cause))?);
        // Before the ledger knows of it, so that a subscriber's panic strands nothing.
        events::spill(self, request);
        let grant = self.ledger.borrow_mut().spill(&block);
        grant.ok_or_else(|| self.refusal(request))
    }

    fn wait(&self, size: usize, limit: Duration) -> Option<Grant> {
        if size > self.ledger.borrow().stats.capacity {
            return None;
        }
        let start = Instant::now();
        loop {
            // A delivery since the last look has left its wake-up token, so none is missed.
            let left = limit.saturating_sub(start.elapsed());
            self.parker.park_timeout(left);
            self.collect_mail();
            let grant = self.ledger.borrow_mut().place(size);
            if grant.is_some() || left.is_zero() {
                return grant;
            }
        }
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
    #[inline]
    pub(crate) unsafe fn release(&self, header: NonNull<Header>) {
        // SAFETY: the header is still intact.
        let retired = self
            .ledger
            .borrow_mut()
            .release(unsafe { &header.as_ref().ticket });
        // SAFETY: `allocate` took it with this layout, and a scoped header owns nothing.
        unsafe { self.records.put(header.cast(), HEADER) };
        if retired {
            self.drop_retired();
        }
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
        let (mut ledger, mut headers) = (self.ledger.borrow_mut(), self.ring_headers.borrow_mut());
        self.mailbox.take_all(|header| {
            // SAFETY: a delivered header is intact and ours alone.
            ledger.release(unsafe { &header.as_ref().ticket });
            if self.config.kind == Kind::Ring {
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

    pub(crate) fn count_heap_fallback(&self, request: &Request<'_>) {
        if self.config.kind == Kind::Bypass {
            return;
        }
        self.ledger.borrow_mut().stats.heap_fallbacks += 1;
        let is_new = self.reported_fallbacks.borrow_mut().insert(request.caller);
        if is_new {
            events::heap_fallback(self, request);
        }
    }
}
