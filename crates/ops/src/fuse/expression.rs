//! An expression, as the list of its inputs, numbers and operations.

use arrayvec::ArrayVec;

use crate::{Binary, Unary};

/// The most arrays that an expression reads.
pub const MAX_FUSED_INPUTS: usize = 8;

/// The most operations and distinct numbers in an expression.
pub const MAX_FUSED_STEPS: usize = 256;

/// The most entries of an expression that is not a gradient.
pub(super) const MAX_FORWARD: usize = MAX_FUSED_INPUTS + MAX_FUSED_STEPS;

/// The most entries of a gradient. No operation adds more than nine to its own.
pub(super) const MAX_ENTRIES: usize = 10 * MAX_FORWARD;

/// The position of an [`Entry`] in its list.
pub type EntryId = u16;

/// A function of one to three floats. A comparison gives 1 where it holds, and 0 elsewhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// That op.
    Unary(Unary),
    /// Its [`UnaryGrad`](crate::UnaryGrad).
    UnaryGrad(Unary),
    /// That op.
    Binary(Binary),
    /// [`MulAdd`](crate::MulAdd).
    MulAdd,
    /// [`Pow`](crate::Pow). It passes on no gradient.
    Pow,
    /// `a < b`
    Less,
    /// `a <= b`
    LessEqual,
    /// `a == b`
    Equal,
    /// `b` where `a` is not 0, and `c` elsewhere.
    Select,
    /// `a`, as a constant.
    StopGradient,
    /// `a`, whose gradient also goes to `b`, times `c`. It states a derivative where the one that
    /// follows from the operations is wrong at an edge, or slow.
    WithSlope,
}

impl Operation {
    /// How many arguments it has.
    pub const fn arity(self) -> usize {
        match self {
            Self::Unary(_) | Self::StopGradient => 1,
            Self::MulAdd | Self::Select | Self::WithSlope => 3,
            _ => 2,
        }
    }
}

/// One value in an expression.
#[derive(Clone, Copy, Debug)]
pub enum Entry {
    /// The input of this number.
    Input(u8),
    /// The same number for every element.
    Number(f64),
    /// An operation on earlier entries. Those past its arity are ignored.
    Apply(Operation, [EntryId; 3]),
}

/// A list of entries, of which the last is the result.
#[derive(Debug, Default)]
pub struct Expression(ArrayVec<Entry, MAX_ENTRIES>);

impl Expression {
    /// The entries, in order.
    #[inline]
    pub fn entries(&self) -> &[Entry] {
        &self.0
    }

    /// Appends an entry.
    ///
    /// # Panics
    /// If there is no room. There is for any expression within the limits, and for its gradient.
    pub fn push(&mut self, entry: Entry) -> EntryId {
        self.0.push(entry);
        (self.0.len() - 1) as EntryId
    }

    /// The entry that holds just this number, if there is one.
    pub fn find_number(&self, value: f64) -> Option<EntryId> {
        let is_it =
            |entry: &Entry| matches!(entry, Entry::Number(n) if n.to_bits() == value.to_bits());
        self.0.iter().position(is_it).map(|at| at as EntryId)
    }

    /// Makes `result` the last entry.
    pub fn end_at(&mut self, result: EntryId) {
        self.0.truncate(usize::from(result) + 1);
    }
}
