//! Running out of host memory without an abort.
//!
//! An error's message needs the heap too. So each thread that uses workspaces holds a little
//! memory in reserve, and frees a piece of it to make the error.

use std::cell::{Cell, RefCell};

use crate::{Error, ErrorKind};

/// Enough for one error.
const PIECE_BYTES: usize = 4 << 10;
/// A program may run out again before any memory has come free to refill the reserve.
const PIECES: usize = 4;

thread_local! {
    static RESERVE: RefCell<[Vec<u8>; PIECES]> =
        const { RefCell::new([const { Vec::new() }; PIECES]) };
    /// Quicker to read than `RESERVE`, which has a destructor.
    static IS_FULL: Cell<bool> = const { Cell::new(false) };
}

/// Fills this thread's reserve, as far as the memory is there.
#[inline]
pub(crate) fn prepare() {
    #[cold]
    fn refill() {
        let _ = RESERVE.try_with(|reserve| {
            let fill = |piece: &mut Vec<u8>| piece.try_reserve_exact(PIECE_BYTES).is_ok();
            IS_FULL.set(reserve.borrow_mut().iter_mut().all(fill));
        });
    }
    if !IS_FULL.get() {
        refill();
    }
}

/// The cause of every refusal by the host. Call it before building any other part of the error.
#[cold]
pub(crate) fn error() -> Error {
    IS_FULL.set(false);
    let _ = RESERVE.try_with(|reserve| {
        let mut reserve = reserve.borrow_mut();
        if let Some(piece) = reserve.iter_mut().rfind(|piece| piece.capacity() > 0) {
            *piece = Vec::new();
        }
    });
    Error::new(ErrorKind::OutOfMemory, "the system refused the allocation")
}
