//! A vector with operators, over any instruction set.

use std::mem::MaybeUninit;
use std::ops::{Add, Div, Mul, Neg, Range, Sub};

use super::{FloatScalar, FloatSimd, MAX_LANES, Simd, math};
use crate::{Arithmetic, Element, Real};

/// Laid out as `[S::Scalar; S::LANES]`, since `S` has no size.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Vector<S: Simd> {
    pub(super) cpu: S,
    raw: S::Raw,
}

/// Unlike `read_unaligned`, access through this carries no overlap check in debug builds.
#[repr(C, packed)]
struct Unaligned<T>(T);

/// Calls `body` on consecutive ranges that cover `0..len`: whole vectors, then what is left.
#[inline(always)]
pub(crate) fn for_each_chunk<S: Simd>(len: usize, mut body: impl FnMut(Range<usize>)) {
    for chunk in 0..len / S::LANES {
        body(chunk * S::LANES..chunk * S::LANES + S::LANES);
    }
    let rest = len % S::LANES;
    if rest > 0 {
        body(len - rest..len);
    }
}

impl<S: Simd> Vector<S> {
    #[inline(always)]
    pub(super) fn with(self, raw: S::Raw) -> Self {
        Self { cpu: self.cpu, raw }
    }

    #[inline(always)]
    pub(crate) fn splat(cpu: S, value: S::Scalar) -> Self {
        Self {
            cpu,
            raw: cpu.splat(value),
        }
    }

    #[inline(always)]
    pub(crate) fn zero(cpu: S) -> Self {
        Self::splat(cpu, S::Scalar::ZERO)
    }

    /// Loads up to `count` lanes, and takes the others from `self`.
    ///
    /// # Safety
    /// `from` is readable for `count.min(LANES)` initialised elements.
    #[inline(always)]
    pub(crate) unsafe fn load(self, from: *const S::Scalar, count: usize) -> Self {
        // SAFETY: `Raw` is an array of `LANES` scalars, and neither branch reads more than
        // the caller vouches for.
        self.with(unsafe {
            if count >= S::LANES {
                (*from.cast::<Unaligned<S::Raw>>()).0
            } else {
                self.cpu.load_first(from, count, self.raw)
            }
        })
    }

    /// Stores up to `count` lanes.
    ///
    /// # Safety
    /// `to` is writable for `count.min(LANES)` elements.
    #[inline(always)]
    pub(crate) unsafe fn store(self, to: *mut S::Scalar, count: usize) {
        // SAFETY: as in `load`.
        unsafe {
            if count >= S::LANES {
                *to.cast::<Unaligned<S::Raw>>() = Unaligned(self.raw);
            } else {
                self.cpu.store_first(to, count, self.raw);
            }
        }
    }

    /// The start of `from`; lanes past its end come from `self`.
    #[inline(always)]
    pub(crate) fn read(self, from: &[S::Scalar]) -> Self {
        // SAFETY: the slice is readable for its length.
        unsafe { self.load(from.as_ptr(), from.len()) }
    }

    /// Overwrites the start of `to` with as many lanes as fit.
    #[inline(always)]
    pub(crate) fn write(self, to: &mut [S::Scalar]) {
        // SAFETY: the slice is writable for its length.
        unsafe { self.store(to.as_mut_ptr(), to.len()) }
    }

    /// Initialises the start of `to` with as many lanes as fit.
    #[inline(always)]
    pub(crate) fn init(self, to: &mut [MaybeUninit<S::Scalar>]) {
        // SAFETY: the slice is writable for its length.
        unsafe { self.store(to.as_mut_ptr().cast(), to.len()) }
    }

    /// The lanes, followed by zeros.
    #[inline(always)]
    pub(crate) fn to_array(self) -> [S::Scalar; MAX_LANES] {
        let mut lanes = [S::Scalar::ZERO; MAX_LANES];
        self.write(&mut lanes);
        lanes
    }

    #[inline(always)]
    pub(crate) fn first(self) -> S::Scalar {
        self.to_array()[0]
    }

    /// See [`Simd::exchange`].
    #[inline(always)]
    pub(crate) fn exchange(self, other: Self, width: usize) -> [Self; 2] {
        let [even, odd] = self.cpu.exchange(self.raw, other.raw, width);
        [self.with(even), self.with(odd)]
    }

    /// Combines all lanes pairwise, and leaves the result in every lane.
    #[inline(always)]
    pub(crate) fn across(mut self, combine: impl Fn(Self, Self) -> Self) -> Self {
        for step in 0..S::LANES.ilog2() {
            let [even, odd] = self.exchange(self, 1 << step);
            self = combine(even, odd);
        }
        self
    }

    /// The sum of the lanes of each of at most [`MAX_LANES`] vectors, added as [`across`](Self::across)
    /// would. Each step halves the number of vectors, so they share its cost.
    #[inline(always)]
    pub(crate) fn totals<const ROWS: usize, const COLS: usize>(
        cpu: S,
        tile: [[Self; COLS]; ROWS],
    ) -> [S::Scalar; MAX_LANES] {
        let mut all = [Self::zero(cpu); MAX_LANES];
        for i in 0..ROWS * COLS {
            all[i] = tile[i / COLS][i % COLS];
        }
        Self::add_pairs::<1>(&mut all);
        Self::add_pairs::<2>(&mut all);
        Self::add_pairs::<4>(&mut all);
        Self::add_pairs::<8>(&mut all);
        let mut totals = [S::Scalar::ZERO; MAX_LANES];
        for i in 0..MAX_LANES / S::LANES {
            all[i].write(&mut totals[i * S::LANES..]);
        }
        totals
    }

    #[inline(always)]
    fn add_pairs<const WIDTH: usize>(all: &mut [Self; MAX_LANES]) {
        if WIDTH < S::LANES {
            for pair in 0..MAX_LANES / WIDTH / 2 {
                let [even, odd] = all[2 * pair].exchange(all[2 * pair + 1], WIDTH);
                all[pair] = even + odd;
            }
        }
    }

    /// Transposes the square that the first `LANES` rows form.
    #[inline(always)]
    pub(crate) fn transpose(rows: &mut [Self; MAX_LANES]) {
        // Written out, so that each width is a constant and the rows stay in registers.
        Self::exchange_rows::<1>(rows);
        Self::exchange_rows::<2>(rows);
        Self::exchange_rows::<4>(rows);
        Self::exchange_rows::<8>(rows);
    }

    #[inline(always)]
    fn exchange_rows<const WIDTH: usize>(rows: &mut [Self; MAX_LANES]) {
        if WIDTH < S::LANES {
            for pair in 0..S::LANES / 2 {
                let row = pair / WIDTH * 2 * WIDTH + pair % WIDTH;
                [rows[row], rows[row + WIDTH]] = rows[row].exchange(rows[row + WIDTH], WIDTH);
            }
        }
    }
}

/// Defines methods that hand their arguments to the instruction set's method of the same name.
macro_rules! forward {
    ($($vis:vis fn $name:ident($($arg:ident),*);)*) => {$(
        #[inline(always)]
        $vis fn $name(self $(, $arg: Self)*) -> Self {
            self.with(self.cpu.$name(self.raw $(, $arg.raw)*))
        }
    )*};
}

macro_rules! operators {
    ($($trait:ident $name:ident),*) => {$(
        impl<S: Simd> $trait for Vector<S> {
            type Output = Self;
            forward!(fn $name(other););
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl<S: Simd> Arithmetic for Vector<S> {
    forward! {
        fn maximum(other);
        fn minimum(other);
    }
}

impl<S: FloatSimd> Vector<S> {
    forward! {
        pub(super) fn and_bits(other);
        pub(super) fn xor_bits(other);
        pub(super) fn add_bits(other);
        pub(super) fn shift_to_exponent();
        pub(super) fn shift_from_exponent();
    }

    #[inline(always)]
    pub(super) fn constant_bits(self, bits: u64) -> Self {
        Self::splat(self.cpu, S::Scalar::with_bits(bits))
    }

    /// The sign bit alone.
    #[inline(always)]
    pub(super) fn sign_bit(self) -> Self {
        self.and_bits(self.constant(-0.0))
    }
}

impl<S: FloatSimd> Neg for Vector<S> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self.xor_bits(self.constant(-0.0))
    }
}

macro_rules! comparisons {
    ($($name:ident),*) => {$(
        #[inline(always)]
        fn $name(self, other: Self) -> S::Mask {
            self.cpu.$name(self.raw, other.raw)
        }
    )*};
}

macro_rules! transcendentals {
    ($($name:ident),*) => {$(
        #[inline(always)]
        fn $name(self) -> Self {
            math::$name(self)
        }
    )*};
}

impl<S: FloatSimd> Real for Vector<S> {
    type Mask = S::Mask;

    forward! {
        fn mul_add(factor, term);
        fn sqrt();
        fn floor();
        fn zero_below(size, floor);
    }
    comparisons!(less, less_equal, equal);
    transcendentals!(exp, expm1, ln, sin, cos, tanh, erf, erfc, gelu, gelu_slope);

    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self::splat(self.cpu, S::Scalar::from_f64(value))
    }

    #[inline(always)]
    fn select(mask: S::Mask, yes: Self, no: Self) -> Self {
        yes.with(yes.cpu.select(mask, yes.raw, no.raw))
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.xor_bits(self.sign_bit())
    }
}
