//! The order of each row.
//!
//! The CPU sorts integers that hold a value's rank and then its position. No two are equal, so an
//! unstable sort, which allocates nothing, gives the stable order. Ranks that lie close together, as
//! those of bytes and labels do, are sorted by counting.

use ndspace_arena::Result;
use ndspace_ops::{DType, Number, Team};

use super::{CpuKernel, Output, PlainView, ScratchSize, ScratchView, lanes::zeroed};

/// The positions of the first `k` values of each row in sorted order. NaN is the largest value, and
/// equal values keep their order. `out` is not empty.
pub(crate) struct ArgSortCall<'a> {
    pub(crate) x: PlainView<'a>,
    pub(crate) k: usize,
    pub(crate) descending: bool,
    pub(crate) out: Output<'a>,
}

/// Up to this many of a longer row are kept in order as they come.
const FEW: usize = 8;
/// The widest digit of a counting sort, whose counts still fit the first-level cache.
const DIGIT_BITS: u32 = 11;
/// A shorter row does not repay the search for its range.
const LONG_ROW: usize = 64;

impl ArgSortCall<'_> {
    /// How many candidates are collected before all but the best `k` are dropped.
    fn candidates(&self) -> usize {
        self.x
            .columns()
            .min(self.k.saturating_mul(2).saturating_add(16))
    }
}

impl CpuKernel for ArgSortCall<'_> {
    fn scratch(&self) -> ScratchSize {
        ScratchSize::of::<i64>(self.candidates() * self.x.dtype().size().div_ceil(4))
    }

    fn run(self, scratch: ScratchView<'_>) -> Result<()> {
        let words = CpuKernel::scratch(&self).len;
        let Self {
            x,
            k,
            descending,
            out,
        } = self;
        let (columns, rows) = (x.columns(), out.len() / k);
        let flip = -i64::from(descending);
        let order: &OrderRow<'_> = with_number!(x.dtype(), T => &{
            let x = x.values::<T>();
            move |row: usize, room: &mut [i64], out: &mut [u32]| {
                let row = &x[row * columns..][..columns];
                if const { size_of::<T>() <= 4 } {
                    first_in_order(row, flip, room, out);
                } else {
                    first_in_order(row, flip, room.as_chunks_mut::<2>().0, out);
                }
            }
        });
        out.fill(|out| {
            let out = zeroed::<u32>(out);
            let cost = rows.saturating_mul(columns + 16 * k);
            let team = Team::gather::<i64>(cost, words);
            let each = rows.div_ceil(team.size());
            let parts = out.chunks_mut(each * k).enumerate();
            team.share(parts, scratch.slots::<i64>(), |(at, part), room| {
                let room = zeroed(&mut room[..words]);
                for (row, out) in (at * each..).zip(part.chunks_exact_mut(k)) {
                    order(row, room, out);
                }
            });
            out
        });
        Ok(())
    }
}

type OrderRow<'a> = dyn Fn(usize, &mut [i64], &mut [u32]) + Sync + 'a;

/// An integer that is ordered as `x` is, with both zeros alike and every NaN last. It fits an `i32`
/// if `x` has four bytes or fewer.
#[inline(always)]
fn rank<T: Number>(x: T) -> i64 {
    // Adding 0 turns -0 into 0. The bits of negative floats run backwards.
    match T::DTYPE {
        DType::F32 => {
            let x = x.cast::<f32>() + 0.0;
            let bits = if x.is_nan() {
                i32::MAX
            } else {
                x.to_bits() as i32
            };
            (bits ^ ((bits >> 31) & i32::MAX)).into()
        }
        DType::F64 => {
            let x = x.to_f64() + 0.0;
            let bits = if x.is_nan() {
                i64::MAX
            } else {
                x.to_bits() as i64
            };
            bits ^ ((bits >> 63) & i64::MAX)
        }
        DType::U32 => x.cast::<i64>() + i64::from(i32::MIN),
        _ => x.cast(),
    }
}

/// A rank and a position, in one word or two.
trait Ranked: Copy {
    fn new(rank: i64, position: usize) -> Self;
    fn rank(self) -> i64;
    fn position(self) -> u32;
    fn key(&self) -> impl Ord + use<Self>;
}

impl Ranked for i64 {
    fn new(rank: i64, position: usize) -> Self {
        rank << 32 | position as i64
    }
    fn rank(self) -> i64 {
        self >> 32
    }
    fn position(self) -> u32 {
        self as u32
    }
    fn key(&self) -> impl Ord + use<> {
        *self
    }
}

impl Ranked for [i64; 2] {
    fn new(rank: i64, position: usize) -> Self {
        [rank, position as i64]
    }
    fn rank(self) -> i64 {
        self[0]
    }
    fn position(self) -> u32 {
        self[1] as u32
    }
    fn key(&self) -> impl Ord + use<> {
        i128::from(self[0]) << 64 | i128::from(self[1] as u64)
    }
}

/// `room` holds the whole row, or more than `out` does. `flip` is all ones for descending order.
fn first_in_order<T: Number, R: Ranked>(row: &[T], flip: i64, room: &mut [R], out: &mut [u32]) {
    let (k, mut held) = (out.len(), room.len());
    if k <= FEW && k < row.len() {
        return first_few(row, flip, &mut room[..k], out);
    }
    if size_of::<T>() == 1 && held == row.len() && held >= LONG_ROW {
        return sort_bytes(row, flip, out);
    }
    for (at, (slot, &x)) in room.iter_mut().zip(row).enumerate() {
        *slot = R::new(rank(x) ^ flip, at);
    }
    if held < row.len() {
        let mut worst = keep_best(room, k);
        held = k;
        for (at, &x) in row.iter().enumerate().skip(room.len()) {
            // A value that only equals the worst comes after it.
            let rank = rank(x) ^ flip;
            if rank < worst {
                room[held] = R::new(rank, at);
                held += 1;
                if held == room.len() {
                    (worst, held) = (keep_best(room, k), k);
                }
            }
        }
    } else if held >= LONG_ROW && sort_by_counting(room, out) {
        return;
    }
    finish(&mut room[..held], out);
}

/// An insertion sort into `best`, which is as long as `out`.
#[inline(always)]
fn first_few<T: Number, R: Ranked>(row: &[T], flip: i64, best: &mut [R], out: &mut [u32]) {
    let (last, mut worst) = (best.len() - 1, 0);
    for (at, &x) in row.iter().enumerate() {
        let rank = rank(x) ^ flip;
        if rank < worst || at <= last {
            let mut to = at.min(last);
            while to > 0 && best[to - 1].rank() > rank {
                best[to] = best[to - 1];
                to -= 1;
            }
            best[to] = R::new(rank, at);
            worst = best[last].rank();
        }
    }
    for (out, entry) in out.iter_mut().zip(best) {
        *out = entry.position();
    }
}

/// A counting sort that reads the bytes where they lie.
fn sort_bytes<T: Number>(row: &[T], flip: i64, out: &mut [u32]) {
    let (digit, counts) = (|x: T| usize::from((rank(x) ^ flip) as u8), &mut [0; 256]);
    let next = starts(row, digit, counts);
    for (at, &x) in row.iter().enumerate() {
        place(at as u32, &mut next[digit(x)], out);
    }
}

/// Sorts a whole row by one digit of its ranks or two, unless they lie too far apart for that.
///
/// The ranks stay where they are, and the positions beside them hold the order by the low digit.
/// So it needs no second buffer.
#[inline(never)]
fn sort_by_counting<R: Ranked>(row: &mut [R], out: &mut [u32]) -> bool {
    let (mut least, mut most) = (i64::MAX, i64::MIN);
    for entry in &*row {
        (least, most) = (least.min(entry.rank()), most.max(entry.rank()));
    }
    let bits = u64::BITS - most.abs_diff(least).leading_zeros();
    // There are no more counts than a few for each element.
    let widest = DIGIT_BITS.min(row.len().ilog2() + 2);
    if bits > 2 * widest {
        return false;
    }
    let low_bits = if bits > widest { bits / 2 } else { 0 };
    let key = |entry: R| entry.rank().abs_diff(least) as usize;
    let counts = &mut [0; 1 << DIGIT_BITS];
    if low_bits > 0 {
        let digit = |entry: R| key(entry) & ((1 << low_bits) - 1);
        let next = starts(row, digit, &mut counts[..1 << low_bits]);
        for at in 0..row.len() {
            let to = &mut next[digit(row[at])];
            let slot = &mut row[*to as usize];
            (*slot, *to) = (R::new(slot.rank(), at), *to + 1);
        }
    }
    let digit = |entry: R| key(entry) >> low_bits;
    let next = starts(row, digit, &mut counts[..1 << (bits - low_bits)]);
    for at in row.iter().map(|entry| entry.position()) {
        place(at, &mut next[digit(row[at as usize])], out);
    }
    true
}

/// Gives position `at` the next place of its digit, unless that lies past the `k` that are wanted.
#[inline(always)]
fn place(at: u32, next: &mut u32, out: &mut [u32]) {
    if let Some(out) = out.get_mut(*next as usize) {
        *out = at;
    }
    *next += 1;
}

/// Where the entries of each digit begin, once they are sorted.
#[inline(always)]
fn starts<'c, R: Copy>(
    row: &[R],
    digit: impl Fn(R) -> usize,
    counts: &'c mut [u32],
) -> &'c mut [u32] {
    counts.fill(0);
    for &entry in row {
        counts[digit(entry)] += 1;
    }
    let mut start = 0;
    for count in &mut *counts {
        (*count, start) = (start, start + *count);
    }
    counts
}

/// Moves the best `k` to the front, and gives the worst rank among them.
#[inline(never)]
fn keep_best<R: Ranked>(held: &mut [R], k: usize) -> i64 {
    held.select_nth_unstable_by_key(k - 1, R::key).1.rank()
}

#[inline(never)]
fn finish<R: Ranked>(held: &mut [R], out: &mut [u32]) {
    if held.len() > out.len() {
        keep_best(held, out.len());
    }
    held[..out.len()].sort_unstable_by_key(R::key);
    for (out, entry) in out.iter_mut().zip(held) {
        *out = entry.position();
    }
}
