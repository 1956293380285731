//! Masks of one bit an element, for gradients that read only a sign or a comparison.
//!
//! Element `i` has bit `i % 8` of byte `i / 8`. The spare bits of the last byte are 0.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use crate::kernels::kernel_table;
use crate::operand::{Out, assume_init};
use crate::simd::{FloatSimd, Vector, enter};
use crate::threads::take;
use crate::{Dst, Element, Float, Real, Team};

/// The elements whose bits a loop handles at once. Every vector's width divides it.
const WORD: usize = u32::BITS as usize;
/// Threads are given whole cache lines of a mask.
const LINE: usize = 8 * crate::simd::LINE_BYTES;

kernel_table! {
    struct ReluKernels<T, S> {
        forward: fn(Option<&[T]>, Dst<'_, T>, Out<'_, u8>) = share_relu::<T>,
        backward: fn(Option<&[T]>, Dst<'_, T>, &[u8]) = share_zero_masked::<T>,
        relu: fn(Option<&[T]>, Dst<'_, T>, Out<'_, u8>) = relu_kernel::<S>,
        zero_masked: fn(Option<&[T]>, Dst<'_, T>, &[u8]) = zero_masked_kernel::<S>,
    }
}

/// The bytes in the mask of `len` elements.
#[inline]
pub const fn mask_bytes(len: usize) -> usize {
    len.div_ceil(8)
}

/// [`Unary::Relu`](crate::Unary::Relu) of `x`, or of `y` itself, and the mask of the elements that
/// are at most 0. It returns both outputs.
///
/// # Panics
/// If the lengths do not fit together, or there is no `x` and `y` is [`Dst::Uninit`].
#[inline]
pub fn relu_with_mask<'o, 'm, T: Float>(
    x: Option<&[T]>,
    mut y: Dst<'o, T>,
    mask: Out<'m, u8>,
) -> (&'o mut [T], &'m mut [u8]) {
    (ReluKernels::active().forward)(x, y.reborrow(), mask);
    // SAFETY: the parts cover both outputs, and the kernel has written each whole, or panicked.
    unsafe { (y.assume_init(), assume_init(mask)) }
}

/// `x`, or `y` itself, with 0 where `mask` is set. That is the gradient of [`relu_with_mask`].
///
/// # Panics
/// As [`relu_with_mask`] does.
#[inline]
pub fn zero_masked<'o, T: Float>(x: Option<&[T]>, mut y: Dst<'o, T>, mask: &[u8]) -> &'o mut [T] {
    (ReluKernels::active().backward)(x, y.reborrow(), mask);
    // SAFETY: the parts cover the output, and the kernel has written each whole, or panicked.
    unsafe { y.assume_init() }
}

fn share_relu<T: Float>(x: Option<&[T]>, mut y: Dst<'_, T>, mut mask: Out<'_, u8>) {
    let (kernel, len) = (ReluKernels::active().relu, y.len());
    if !Team::suits(len / 4) {
        return kernel(x, y, mask);
    }
    check(x, &y, mask.len());
    let team = Team::gather::<T>(len / 4, 0);
    let parts = team.ranges(len, LINE).map(|range| {
        let mask = take(&mut mask, mask_bytes(range.len()));
        (y.take(range.len()), mask, x.map(|x| &x[range]))
    });
    team.for_each(parts, |(y, mask, x)| kernel(x, y, mask));
}

fn share_zero_masked<T: Float>(x: Option<&[T]>, y: Dst<'_, T>, mask: &[u8]) {
    let (kernel, cost) = (ReluKernels::active().zero_masked, y.len() / 4);
    if !Team::suits(cost) {
        return kernel(x, y, mask);
    }
    check(x, &y, mask.len());
    crate::share::share_dst(cost, LINE, y, &|range, y| {
        let mask = &mask[range.start / 8..mask_bytes(range.end)];
        kernel(x.map(|x| &x[range]), y, mask);
    });
}

#[inline]
fn check<T>(x: Option<&[T]>, y: &Dst<'_, T>, mask: usize) {
    assert!(
        x.map_or(y.is_init(), |x| x.len() == y.len()) && mask == mask_bytes(y.len()),
        "a mask of {mask} bytes and its input do not fit an output of {}",
        y.len()
    );
}

/// Checked operands. Both have `len` elements, and `from` is initialised and is `to` or apart from it.
#[derive(Clone, Copy)]
struct MaskedOperands<T> {
    from: *const T,
    to: *mut T,
    len: usize,
}

impl<T: Element> MaskedOperands<T> {
    #[inline(always)]
    fn of(x: Option<&[T]>, y: &mut Dst<'_, T>, mask: usize) -> Self {
        check(x, y, mask);
        let (len, to) = (y.len(), y.as_mut_ptr());
        let from = x.map_or(to.cast_const(), <[T]>::as_ptr);
        Self { from, to, len }
    }

    /// Maps the `count` elements of a word that begins at `start`, a vector at a time. `formula`
    /// also gets the number of the vector's first bit. Spare lanes hold 1.
    ///
    /// # Safety
    /// The operands are still borrowed, and have those elements.
    #[inline(always)]
    unsafe fn map_word<S: FloatSimd<Scalar = T>>(
        self,
        cpu: S,
        (start, count): (usize, usize),
        mut formula: impl FnMut(Vector<S>, usize) -> Vector<S>,
    ) {
        let one = Vector::splat(cpu, T::ONE);
        for vector in 0..count.div_ceil(S::LANES) {
            let first = vector * S::LANES;
            // SAFETY: the caller vouches for these elements, and each is read before it is written.
            unsafe {
                let x = one.load(self.from.add(start + first), count - first);
                formula(x, first).store(self.to.add(start + first), count - first);
            }
        }
    }
}

fn relu_kernel<S: FloatSimd>(
    x: Option<&[S::Scalar]>,
    mut y: Dst<'_, S::Scalar>,
    mask: Out<'_, u8>,
) {
    /// # Safety
    /// As for [`MaskedOperands::map_word`].
    #[inline(always)]
    unsafe fn relu<S: FloatSimd>(
        cpu: S,
        operands: MaskedOperands<S::Scalar>,
        at: (usize, usize),
    ) -> [MaybeUninit<u8>; 4] {
        let (zero, mut word) = (Vector::zero(cpu), 0);
        // SAFETY: the caller's promise.
        unsafe {
            operands.map_word(
                cpu,
                at,
                #[inline(always)]
                |x, first| {
                    let is_off = x.less_equal(zero);
                    word |= cpu.mask_to_bits(is_off) << first;
                    Vector::select(is_off, zero, x)
                },
            );
        }
        let [a, b, c, d] = word.to_le_bytes();
        [
            MaybeUninit::new(a),
            MaybeUninit::new(b),
            MaybeUninit::new(c),
            MaybeUninit::new(d),
        ]
    }

    let (cpu, operands) = (S::new(), MaskedOperands::of(x, &mut y, mask.len()));
    enter!(S, cpu, {
        let (words, rest) = mask.split_at_mut(operands.len / WORD * 4);
        for (n, word) in words.as_chunks_mut().0.iter_mut().enumerate() {
            // SAFETY: this is one of the operands' whole words.
            *word = unsafe { relu(cpu, operands, (n * WORD, WORD)) };
        }
        if !rest.is_empty() {
            // SAFETY: these elements follow the whole words.
            let word = unsafe { relu(cpu, operands, (words.len() * 8, operands.len % WORD)) };
            rest.copy_from_slice(&word[..rest.len()]);
        }
    });
}

fn zero_masked_kernel<S: FloatSimd>(
    x: Option<&[S::Scalar]>,
    mut y: Dst<'_, S::Scalar>,
    mask: &[u8],
) {
    /// # Safety
    /// As for [`MaskedOperands::map_word`].
    #[inline(always)]
    unsafe fn zero<S: FloatSimd>(
        cpu: S,
        operands: MaskedOperands<S::Scalar>,
        at: (usize, usize),
        word: [u8; 4],
    ) {
        let (zero, word) = (Vector::zero(cpu), u32::from_le_bytes(word));
        // SAFETY: the caller's promise.
        unsafe {
            operands.map_word(
                cpu,
                at,
                #[inline(always)]
                |x, first| Vector::select(cpu.mask_from_bits(word, first), zero, x),
            );
        }
    }

    let (cpu, operands) = (S::new(), MaskedOperands::of(x, &mut y, mask.len()));
    enter!(S, cpu, {
        let (words, rest) = mask.split_at(operands.len / WORD * 4);
        for (n, &word) in words.as_chunks().0.iter().enumerate() {
            // SAFETY: this is one of the operands' whole words.
            unsafe { zero(cpu, operands, (n * WORD, WORD), word) };
        }
        if !rest.is_empty() {
            let mut word = [0; 4];
            word[..rest.len()].copy_from_slice(rest);
            // SAFETY: these elements follow the whole words.
            unsafe { zero(cpu, operands, (words.len() * 8, operands.len % WORD), word) };
        }
    });
}

/// The mask of `values`.
///
/// # Panics
/// If `mask` is not [`mask_bytes`] long.
pub fn pack_mask<'m>(values: &[bool], mask: Out<'m, u8>) -> &'m mut [u8] {
    assert_eq!(
        mask.len(),
        mask_bytes(values.len()),
        "pack_mask: the lengths differ"
    );
    // The product gathers the low bit of each byte in its top byte, and nothing carries.
    let pack = |eight: [bool; 8]| {
        (u64::from_le_bytes(eight.map(u8::from)).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
    };
    let (whole, rest) = values.as_chunks();
    for (byte, &eight) in mask.iter_mut().zip(whole) {
        byte.write(pack(eight));
    }
    if let Some(last) = mask.get_mut(whole.len()) {
        last.write(pack(std::array::from_fn(|i| rest.get(i) == Some(&true))));
    }
    // SAFETY: there is a byte for each whole eight and at most one more, and all are written.
    unsafe { assume_init(mask) }
}

/// Undoes [`pack_mask`].
///
/// # Panics
/// If `mask` is not [`mask_bytes`] long.
pub fn unpack_mask<'o>(mask: &[u8], values: Out<'o, bool>) -> &'o mut [bool] {
    static BITS: [[MaybeUninit<bool>; 8]; 256] = {
        let (mut table, mut at) = ([[MaybeUninit::new(false); 8]; 256], 0);
        while at < 256 * 8 {
            table[at / 8][at % 8] = MaybeUninit::new((at / 8) >> (at % 8) & 1 == 1);
            at += 1;
        }
        table
    };
    assert_eq!(
        mask.len(),
        mask_bytes(values.len()),
        "unpack_mask: the lengths differ"
    );
    let (whole, rest) = values.as_chunks_mut();
    for (eight, &byte) in whole.iter_mut().zip(mask) {
        *eight = BITS[usize::from(byte)];
    }
    if let Some(&last) = mask.get(whole.len()) {
        rest.copy_from_slice(&BITS[usize::from(last)][..rest.len()]);
    }
    // SAFETY: the mask has a byte for each whole eight, and one for the rest.
    unsafe { assume_init(values) }
}
