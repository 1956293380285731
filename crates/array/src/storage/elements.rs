//! Slices whose element type and device are known only at run time.
//!
//! [`Elements`] is such a `&[T]`, and [`ElementsMut`] such a `&mut [T]` or `&mut [MaybeUninit<T>]`.
//! Each covers live memory that is aligned for its type, and is shared or exclusive as that
//! reference would be. Every way back to a slice checks the type, and that the host can read it.
#![allow(unsafe_code)]

use std::{cell::Cell, marker::PhantomData, mem::MaybeUninit, ops::Range, ptr, slice};

use ndspace_arena::{Result, raw::SharedBuffer};
use ndspace_ops::{DType, Dst, Element};

/// Initialised elements, side by side, on any device.
#[derive(Clone, Copy)]
pub(crate) struct Elements<'a> {
    start: *mut u8,
    len: usize,
    dtype: DType,
    is_on_host: bool,
    borrow: PhantomData<&'a [u8]>,
}

impl<'a> Elements<'a> {
    #[inline(always)]
    pub(crate) fn of<T: Element>(values: &'a [T]) -> Self {
        Self::on_host(values.as_ptr().cast_mut().cast(), values.len(), T::DTYPE)
    }

    #[inline(always)]
    fn on_host(start: *mut u8, len: usize, dtype: DType) -> Self {
        Self {
            start,
            len,
            dtype,
            is_on_host: true,
            borrow: PhantomData,
        }
    }

    /// All of a buffer that the parent module knows to hold `dtype`.
    #[inline(always)]
    pub(super) fn in_buffer(buffer: &'a SharedBuffer<'_>, dtype: DType) -> Self {
        Self {
            start: buffer.as_ptr().as_ptr(),
            len: buffer.len() >> dtype.size().trailing_zeros(),
            dtype,
            is_on_host: buffer.device().is_none(),
            borrow: PhantomData,
        }
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(crate) fn dtype(&self) -> DType {
        self.dtype
    }

    #[inline(always)]
    pub(crate) fn bytes(&self) -> usize {
        self.len * self.dtype.size()
    }

    /// The address after the last element.
    #[inline(always)]
    fn end(&self) -> usize {
        self.start.addr() + self.bytes()
    }

    #[inline(always)]
    pub(crate) fn part(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len);
        Self {
            start: self.start.wrapping_add(range.start * self.dtype.size()),
            len: range.end - range.start,
            ..self
        }
    }

    #[inline(always)]
    pub(crate) fn values<T: Element>(self) -> &'a [T] {
        // SAFETY: the elements are initialised and shared for `'a`, and `host_start` checks the rest.
        unsafe { slice::from_raw_parts(self.host_start(), self.len) }
    }

    /// The same bits, as the type that stands for all of their size. Code that only moves elements
    /// is compiled for those few types. `bool` stands alone, since not every byte is one.
    #[inline(always)]
    pub(crate) fn as_bits(self) -> Self {
        let dtype = match self.dtype {
            DType::I32 | DType::F32 => DType::U32,
            DType::F64 => DType::I64,
            DType::F16 => DType::BF16,
            other => other,
        };
        Self { dtype, ..self }
    }

    #[inline(always)]
    fn host_start<T: Element>(&self) -> *mut T {
        assert!(
            self.dtype == T::DTYPE && self.is_on_host,
            "the op checks types and devices"
        );
        self.start.cast()
    }
}

/// Sole access to elements on any device: those of an array, or the room for a new one's.
pub(crate) struct ElementsMut<'a> {
    /// It leaves this type only if `filled_to` is `None`.
    all: Elements<'a>,
    /// For new memory, the address of its first byte that is not written yet. It is written from
    /// front to back, so this one number proves when it is full.
    filled_to: Option<&'a mut usize>,
}

impl<'a> ElementsMut<'a> {
    #[inline(always)]
    pub(crate) fn of<T: Element>(values: &'a mut [T]) -> Self {
        Self {
            all: Elements::on_host(values.as_mut_ptr().cast(), values.len(), T::DTYPE),
            filled_to: None,
        }
    }

    /// All of an initialised buffer that the parent module has sole access to.
    #[inline(always)]
    pub(super) fn in_buffer(buffer: &'a SharedBuffer<'_>, dtype: DType) -> Self {
        Self {
            all: Elements::in_buffer(buffer, dtype),
            filled_to: None,
        }
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.all.len
    }

    #[inline(always)]
    pub(crate) fn dtype(&self) -> DType {
        self.all.dtype
    }

    #[inline(always)]
    pub(crate) fn part(&mut self, range: Range<usize>) -> ElementsMut<'_> {
        ElementsMut {
            all: self.all.part(range),
            filled_to: self.filled_to.as_deref_mut(),
        }
    }

    #[inline(always)]
    pub(crate) fn into_part(self, range: Range<usize>) -> Self {
        let all = self.all.part(range);
        Self { all, ..self }
    }

    /// As [`Elements::as_bits`]. Every value of either type is one of the other.
    #[inline(always)]
    pub(crate) fn into_bits(self) -> Self {
        let all = self.all.as_bits();
        Self { all, ..self }
    }

    /// What an existing array holds now.
    #[inline(always)]
    pub(crate) fn current(&self) -> Elements<'_> {
        assert!(self.filled_to.is_none(), "new memory has no values");
        self.all
    }

    /// The elements of an existing array.
    #[inline(always)]
    pub(crate) fn values<T: Element>(self) -> &'a mut [T] {
        // SAFETY: `current` checks that they are initialised, and the access is sole and consumed.
        unsafe { slice::from_raw_parts_mut(self.current().host_start(), self.all.len) }
    }

    /// The next room in new memory, and the receipt to which a kernel's result proves it filled.
    #[inline(always)]
    pub(crate) fn slots<T: Element>(self) -> (&'a mut [MaybeUninit<T>], Receipt<'a, T>) {
        let start = self.all.host_start::<T>();
        let filled_to = (self
            .filled_to
            .filter(|filled_to| **filled_to == start.addr()))
        .expect("new memory is written once, from front to back");
        // SAFETY: the access is sole and consumed, and none of these elements counts as written.
        let slots = unsafe { slice::from_raw_parts_mut(start.cast(), self.all.len) };
        let values = PhantomData;
        (slots, Receipt { filled_to, values })
    }

    /// Has `kernel` fill new memory.
    #[inline(always)]
    pub(crate) fn fill<T: Element>(
        self,
        kernel: impl FnOnce(&'a mut [MaybeUninit<T>]) -> &'a mut [T],
    ) {
        let (slots, receipt) = self.slots();
        receipt.accept(kernel(slots));
    }

    /// Has `kernel` fill new memory, or overwrite an existing array.
    #[inline(always)]
    pub(crate) fn write<T: Element>(self, kernel: impl FnOnce(Dst<'a, T>) -> &'a mut [T]) {
        let (dst, receipt) = if self.filled_to.is_some() {
            let (slots, receipt) = self.slots();
            (Dst::Uninit(slots), Some(receipt))
        } else {
            (Dst::Init(self.values()), None)
        };
        let values = kernel(dst);
        if let Some(receipt) = receipt {
            receipt.accept(values);
        }
    }

    /// Writes `value(i)` to each element `i`, in order. To spare the loop its bounds checks, cut the
    /// slices that `value` reads to this length first.
    #[inline(always)]
    pub(crate) fn write_each<T: Element>(self, value: impl FnMut(usize) -> T) {
        // A function of its own tells the optimiser that nothing else points into `slots`.
        #[inline]
        fn write<T>(slots: &mut [MaybeUninit<T>], mut value: impl FnMut(usize) -> T) {
            let mut i = 0;
            while i < slots.len() {
                slots[i] = MaybeUninit::new(value(i));
                i += 1;
            }
        }

        let start = self.all.host_start::<T>().cast();
        // SAFETY: the access is sole, and `write` stores nothing but values of `T`.
        let slots = unsafe { slice::from_raw_parts_mut(start, self.all.len) };
        write(slots, value);
        self.count_as_written();
    }

    /// Sets every element to zero, on the host.
    #[inline(always)]
    pub(crate) fn write_zeros(self) {
        assert!(self.all.is_on_host);
        // SAFETY: the access is sole, and bytes of 0 are a value of every element type.
        unsafe { self.all.start.write_bytes(0, self.all.bytes()) };
        self.count_as_written();
    }

    /// The first `len` elements on the host as an existing array, which can be written in any order.
    /// Those of new memory that were not written yet are set to zero.
    pub(crate) fn zeroed_to(&mut self, len: usize) -> ElementsMut<'_> {
        let (all, size) = (self.all.part(0..len), self.dtype().size());
        if let Some(&&mut filled_to) = self.filled_to.as_ref()
            && filled_to < all.end()
        {
            let written = filled_to.saturating_sub(all.start.addr()) / size;
            self.part(written..len).write_zeros();
        }
        let filled_to = None;
        ElementsMut { all, filled_to }
    }

    /// Copies as many elements of the same type, on the host.
    #[inline(always)]
    pub(crate) fn copy_from(self, from: Elements<'_>) {
        let to = self.all;
        assert!(to.len == from.len && to.dtype == from.dtype && to.is_on_host && from.is_on_host);
        // SAFETY: both sides are that long and of one type, and sole access keeps them apart.
        unsafe { ptr::copy_nonoverlapping(from.start, to.start, to.bytes()) };
        self.count_as_written();
    }

    #[inline(always)]
    fn count_as_written(self) {
        if let Some(filled_to) = self.filled_to {
            assert!(
                *filled_to >= self.all.start.addr(),
                "new memory is written from front to back"
            );
            *filled_to = self.all.end();
        }
    }
}

/// Takes the proof that some new memory is filled: a slice of values that lies in it.
#[must_use]
pub(crate) struct Receipt<'a, T> {
    filled_to: &'a mut usize,
    /// It is invariant, so that the proof uses up the borrow of the slots, and nothing follows it.
    values: PhantomData<Cell<&'a mut [T]>>,
}

impl<'a, T> Receipt<'a, T> {
    #[inline(always)]
    pub(crate) fn accept(self, values: &'a mut [T]) {
        if values.as_ptr().addr() == *self.filled_to {
            *self.filled_to += size_of_val(values);
        }
    }
}

/// Lends `room` to `fill` as new memory, and tells whether all of it was written.
#[inline(always)]
pub(super) fn try_fill<R>(
    room: Elements<'_>,
    fill: impl FnOnce(ElementsMut<'_>) -> R,
) -> (R, bool) {
    let mut filled_to = room.start.addr();
    let result = fill(ElementsMut {
        all: room,
        filled_to: Some(&mut filled_to),
    });
    (result, filled_to == room.end())
}

/// Replaces the contents of `values` with the `len` elements that `fill` writes. They must fit
/// its capacity.
pub(crate) fn fill_vec<T: Element>(
    values: &mut Vec<T>,
    len: usize,
    fill: impl FnOnce(ElementsMut<'_>) -> Result<()>,
) -> Result<()> {
    values.clear();
    let start = values.spare_capacity_mut()[..len].as_mut_ptr();
    let (result, is_full) = try_fill(Elements::on_host(start.cast(), len, T::DTYPE), fill);
    result?;
    assert!(is_full, "a kernel left its output unwritten");
    // SAFETY: that many elements are written.
    unsafe { values.set_len(len) };
    Ok(())
}

/// Memory on the stack for a [`Tile`]. No element is larger than an `i64`, or more aligned.
///
/// As a field of the tile, it would be zeroed with the others.
pub(crate) type TileRoom = MaybeUninit<[i64; Tile::LEN]>;

/// A few elements of any type.
pub(crate) struct Tile<'a> {
    room: &'a mut [MaybeUninit<i64>],
    /// How many are initialised.
    len: usize,
    dtype: DType,
}

impl<'a> Tile<'a> {
    pub(crate) const LEN: usize = 256;

    #[inline(always)]
    pub(crate) fn new<const N: usize>(room: &'a mut MaybeUninit<[i64; N]>) -> Self {
        // SAFETY: the room is that many words, none of which needs a value.
        let room = unsafe { slice::from_raw_parts_mut(room.as_mut_ptr().cast(), N) };
        Self {
            room,
            len: 0,
            dtype: DType::U8,
        }
    }

    /// Replaces the contents with the `len` elements that `fill` writes.
    #[inline(always)]
    pub(crate) fn load(&mut self, dtype: DType, len: usize, fill: impl FnOnce(ElementsMut<'_>)) {
        assert!(len.saturating_mul(dtype.size()) <= size_of_val(self.room));
        self.len = 0;
        let room = Elements::on_host(self.room.as_mut_ptr().cast(), len, dtype);
        let ((), is_full) = try_fill(room, fill);
        assert!(is_full, "a loop left its tile unwritten");
        (self.len, self.dtype) = (len, dtype);
    }

    #[inline(always)]
    pub(crate) fn elements(&self) -> Elements<'_> {
        Elements::on_host(self.room.as_ptr().cast_mut().cast(), self.len, self.dtype)
    }

    #[inline(always)]
    pub(crate) fn elements_mut(&mut self) -> ElementsMut<'_> {
        ElementsMut {
            all: Elements::on_host(self.room.as_mut_ptr().cast(), self.len, self.dtype),
            filled_to: None,
        }
    }
}

/// The bare addresses that a GPU's driver takes.
#[cfg(feature = "cuda")]
mod addresses {
    use super::{Elements, ElementsMut};

    impl Elements<'_> {
        pub(crate) fn is_on_host(&self) -> bool {
            self.is_on_host
        }

        pub(crate) fn start(&self) -> *const u8 {
            self.start
        }
    }

    impl ElementsMut<'_> {
        pub(crate) fn is_on_host(&self) -> bool {
            self.all.is_on_host
        }

        /// The first byte. From now on the elements count as written.
        ///
        /// # Safety
        /// The caller writes all of new memory, with valid values, or fails the op that it is for.
        /// Work that is queued on a GPU counts as done, since every read comes after it.
        pub(crate) unsafe fn into_start(self) -> *mut u8 {
            let start = self.all.start;
            self.count_as_written();
            start
        }
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;

    fn filled(fill: fn(ElementsMut<'_>)) -> Option<Vec<u32>> {
        let mut values = Vec::with_capacity(4);
        let fill = |room: ElementsMut<'_>| {
            fill(room);
            Ok(())
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| fill_vec(&mut values, 4, fill)));
        outcome.is_ok().then_some(values)
    }

    #[test]
    fn new_memory_is_read_only_once_all_of_it_is_written() {
        let in_order = filled(|mut room| {
            room.part(0..1).copy_from(Elements::of(&[7u32]));
            room.part(1..2)
                .fill(|slots| slice::from_mut(slots[0].write(8u32)));
            room.part(2..4).write_each(|i| 9 + i as u32);
        });
        assert_eq!(in_order.unwrap(), [7, 8, 9, 10]);

        let faults: [fn(ElementsMut<'_>); 7] = [
            |mut room| room.part(0..3).write_each(|_| 0u32),
            |mut room| room.part(1..4).write_each(|_| 0u32),
            |room| room.write_each(|_| 0f32),
            |room| room.fill(|slots| slice::from_mut(slots[0].write(0u32))),
            |room| room.fill::<u32>(|_| &mut []),
            |room| room.values::<u32>().fill(0),
            |mut room| {
                room.part(0..4).write_each(|_| 0u32);
                room.slots::<u32>().0[0] = MaybeUninit::uninit();
            },
        ];
        assert_eq!(faults.map(filled), [const { None }; 7]);
    }
}
