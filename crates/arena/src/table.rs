//! The growth and the size of the vectors that have an entry for each live buffer.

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

/// The memory that a table takes.
#[inline]
pub(crate) fn bytes<T>(table: &Vec<T>) -> usize {
    table.capacity() * size_of::<T>()
}
