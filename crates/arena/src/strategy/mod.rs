//! The three ways in which a workspace chooses offsets. It is all integer code.
//!
//! | Strategy | Config | Chooses |
//! |---|---|---|
//! | [`Online`] | `learning`, `strict` | A good fit among the holes, knowing nothing of what follows |
//! | [`Planned`] | `planned` | The offsets packed for an earlier cycle, while this one repeats it |
//! | [`Ring`] | `circular` | A slot for each cycle, since buffers outlive their cycles |
#![forbid(unsafe_code)]

mod online;
mod planned;
mod ring;

pub(crate) use self::online::Online;
pub(crate) use self::planned::Planned;
pub(crate) use self::ring::Ring;
use crate::placer::Range;

/// What a buffer hands in to give its bytes back.
#[derive(Clone, Copy)]
pub(crate) enum Ticket {
    /// It has no bytes of a workspace.
    Empty,
    /// It holds this range of the strategy's placer.
    Placed(Range),
    /// It is the buffer of this number in a plan that is being replayed exactly.
    Replayed(u32),
    /// It is a ring's spill, which holds no range.
    RingSpill,
}

/// Where a strategy has put a buffer.
pub(crate) struct Placement {
    pub(crate) ticket: Ticket,
    /// From the start of the block. For a spill it ends past the block.
    pub(crate) offset: usize,
    /// The size of a strict block that would hold it, which counts towards `required_bytes`.
    pub(crate) required: usize,
}

/// What every strategy does. No two live buffers overlap, and no size is zero.
pub(crate) trait Strategy {
    /// Places `size` bytes so that they end within `capacity`, or returns `None`.
    fn place(&mut self, size: usize, capacity: usize) -> Option<Placement>;

    /// Takes note of `size` bytes that got a spill.
    ///
    /// By default a spill holds the range that it would have in a larger block. So later choices,
    /// and with them `required_bytes`, do not depend on the capacity.
    fn place_spill(&mut self, size: usize) -> Option<Placement> {
        self.place(size, usize::MAX)
    }

    /// Takes back `size` bytes, and returns the range that they held.
    fn release(&mut self, ticket: Ticket, size: usize) -> Option<Range>;

    /// Makes room in the tables for one more buffer, unless the host is out of memory.
    fn reserve(&mut self) -> Option<()>;

    /// Makes resident room in the tables for this many live buffers, unless the host is out of
    /// memory. No buffer may be alive.
    fn reserve_for(&mut self, buffers: usize) -> Option<()>;

    /// Readies the strategy for a block that changes within a cycle. Returns the range and the end
    /// of each live buffer that relies on the workspace to keep its bytes.
    fn buffers_to_keep(&mut self) -> impl Iterator<Item = (Range, usize)>;

    /// An offset that no live buffer ends above.
    fn top(&self) -> usize;

    /// Frees the tables that a large cycle grew. No buffer may be alive.
    fn trim(&mut self);

    /// The memory of the tables that grow with the buffers.
    fn table_bytes(&self) -> usize;
}

/// A workspace's strategy. It is an enum, so that the fast path is inlined.
#[expect(clippy::large_enum_variant, reason = "the fast path saves a load")]
#[repr(u8)]
pub(crate) enum AnyStrategy {
    Online(Online),
    Planned(Box<Planned>),
    Ring(Box<Ring>),
}

/// Evaluates `$body` with `$strategy` bound to whichever strategy `$any` holds.
macro_rules! with_strategy {
    ($any:expr, $strategy:ident => $body:expr) => {
        match $any {
            $crate::strategy::AnyStrategy::Online($strategy) => $body,
            $crate::strategy::AnyStrategy::Planned($strategy) => $body,
            $crate::strategy::AnyStrategy::Ring($strategy) => $body,
        }
    };
}
pub(crate) use with_strategy;
