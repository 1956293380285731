//! The growth and the size of the vectors that have an entry for each live buffer.

use std::hint::black_box;
use std::mem::MaybeUninit;

/// Makes room for `len` entries in all, or returns `None`. A table grows by a quarter, not by
/// doubling, since it can have millions of entries.
#[inline]
pub(crate) fn reserve<T>(table: &mut Vec<T>, len: usize) -> Option<()> {
    #[cold]
    fn grow<T>(table: &mut Vec<T>, len: usize) -> Option<()> {
        let additional = len - table.len() + len / 4 + 16;
        table.try_reserve_exact(additional).ok()
    }
    if len <= table.capacity() {
        return Some(());
    }
    grow(table, len)
}

/// Makes room for `len` entries in all, in pages that are resident, or returns `None`.
pub(crate) fn reserve_resident<T>(table: &mut Vec<T>, len: usize) -> Option<()> {
    (table.try_reserve_exact(len.saturating_sub(table.len()))).ok()?;
    // Hidden from the optimiser, which could leave out writes that nothing reads.
    black_box(table.spare_capacity_mut()).fill_with(MaybeUninit::zeroed);
    Some(())
}

/// The memory that a table takes.
#[inline]
pub(crate) fn bytes<T>(table: &Vec<T>) -> usize {
    table.capacity() * size_of::<T>()
}
