//! Copies whose innermost axes are all short, such as a batch of 3×3 matrices. No loop along one of
//! them would repay its start, so their offsets are listed once.

use arrayvec::ArrayVec;

use super::Axis;

const MOST_OFFSETS: usize = 64;

/// The offsets of a few elements on each side.
pub(super) struct OffsetTable(ArrayVec<[isize; 2], MOST_OFFSETS>);

impl OffsetTable {
    /// How many of the first `axes` a table should take the place of. It leaves at least one.
    pub(super) fn axes_for(axes: &[Axis]) -> usize {
        let (mut count, mut len) = (0, 1);
        while count + 1 < axes.len() && axes[count].len <= MOST_OFFSETS / len {
            (count, len) = (count + 1, len * axes[count].len);
        }
        // Rows of several neighbours move faster whole.
        let has_rows = (axes[0].from, axes[0].to) == (1, 1) && axes[0].len > 4;
        if count < 2 || has_rows { 0 } else { count }
    }

    pub(super) fn new(axes: &[Axis]) -> Self {
        let mut offsets = ArrayVec::new();
        offsets.push([0, 0]);
        for axis in axes {
            let inner = offsets.len();
            for earlier in 0..inner * (axis.len - 1) {
                let [from, to] = offsets[earlier];
                offsets.push([from + axis.from, to + axis.to]);
            }
        }
        Self(offsets)
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// # Safety
    /// In each of `rows`, every offset is valid on its side for an element of `size` bytes.
    pub(super) unsafe fn copy(&self, size: usize, from: *const u8, to: *mut u8, rows: Axis) {
        // SAFETY: the terms are the same.
        unsafe {
            match size {
                1 => self.copy_as::<u8>(from, to, rows),
                2 => self.copy_as::<u16>(from.cast(), to.cast(), rows),
                4 => self.copy_as::<u32>(from.cast(), to.cast(), rows),
                _ => self.copy_as::<i64>(from.cast(), to.cast(), rows),
            }
        }
    }

    unsafe fn copy_as<E: Copy>(&self, from: *const E, to: *mut E, rows: Axis) {
        let offsets = self.0.as_slice();
        for row in 0..rows.len as isize {
            // SAFETY: as for `copy`.
            unsafe {
                let (from, to) = (from.offset(row * rows.from), to.offset(row * rows.to));
                for &[source, target] in offsets {
                    to.offset(target).write(*from.offset(source));
                }
            }
        }
    }
}
