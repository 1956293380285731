//! The sizes in which records come.

use std::alloc::Layout;

/// Small records come in steps of this size, which is also their alignment.
pub(super) const STEP: usize = 16;
const LARGEST_SMALL: usize = 512;
/// Medium records come in four sizes to each power of two. Larger ones have no class.
const LARGEST_MEDIUM: usize = 32 << 10;

const SMALL_CLASSES: usize = LARGEST_SMALL / STEP;
const MEDIUM_CLASSES: usize = 4 * (LARGEST_MEDIUM / LARGEST_SMALL).ilog2() as usize;
/// Records that need more than the usual alignment come in powers of two, aligned to their size.
const ALIGNED_CLASSES: usize = LARGEST_MEDIUM.ilog2() as usize + 1;
pub(super) const CLASSES: usize = SMALL_CLASSES + MEDIUM_CLASSES + ALIGNED_CLASSES;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct SizeClass {
    pub(super) index: usize,
    pub(super) size: usize,
    pub(super) alignment: usize,
}

impl SizeClass {
    /// The smallest class that holds `layout`, which is not empty.
    #[inline]
    pub(super) fn of(layout: Layout) -> Option<Self> {
        let last = layout.size().wrapping_sub(1);
        let (index, size, alignment) = if layout.align() > STEP {
            let size = layout.size().max(layout.align());
            let size = (size <= LARGEST_MEDIUM).then(|| size.next_power_of_two())?;
            (
                CLASSES - ALIGNED_CLASSES + size.ilog2() as usize,
                size,
                size,
            )
        } else if last < LARGEST_SMALL {
            (last / STEP, (last / STEP + 1) * STEP, STEP)
        } else if last < LARGEST_MEDIUM {
            let doublings = (last / LARGEST_SMALL).ilog2() as usize;
            let shift = last.ilog2() - 2;
            let quarters = last >> shift;
            let index = SMALL_CLASSES + 4 * doublings + quarters - 4;
            (index, (quarters + 1) << shift, STEP)
        } else {
            return None;
        };
        Some(Self {
            index,
            size,
            alignment,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_index_is_one_class_that_holds_its_layouts_closely() {
        let mut classes = [None; CLASSES];
        for alignment in [1, 16, 32, 4096] {
            for size in 1..=LARGEST_MEDIUM {
                let class = SizeClass::of(Layout::from_size_align(size, alignment).unwrap());
                let class = class.unwrap();
                assert_eq!(*classes[class.index].get_or_insert(class), class);
                assert!(class.size >= size && class.alignment >= alignment);
                if alignment <= STEP {
                    let step = if size <= 512 { STEP } else { size / 4 + 1 };
                    assert!(class.size - size < step, "{size}");
                }
            }
        }
    }
}
