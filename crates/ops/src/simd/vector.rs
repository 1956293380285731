//! A vector with operators, over any back end.

use std::mem::MaybeUninit;
use std::ops::{Add, Div, Mul, Neg, Range, Sub};

use super::{Backend, FloatBackend, FloatScalar, MAX_LANES, math};
use crate::{Arithmetic, Element, Real};

/// Laid out as `[B::Scalar; B::LANES]`, since a back end has no size.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Vector<B: Backend> {
    pub(super) cpu: B,
    raw: B::Raw,
}

/// Unlike `read_unaligned`, access through this carries no overlap check in debug builds.
#[repr(C, packed)]
struct Unaligned<T>(T);

/// Calls `body` on consecutive ranges that cover `0..len`: whole vectors, then what is left.
#[inline(always)]
pub(crate) fn for_each_chunk<B: Backend>(len: usize, mut body: impl FnMut(Range<usize>)) {
    for chunk in 0..len / B::LANES {
        body(chunk * B::LANES..chunk * B::LANES + B::LANES);
    }
    let rest = len % B::LANES;
    if rest > 0 {
        body(len - rest..len);
    }
}

impl<B: Backend> Vector<B> {
    #[inline(always)]
    fn with(self, raw: B::Raw) -> Self {
        Self { cpu: self.cpu, raw }
    }

    #[inline(always)]
    pub(crate) fn splat(cpu: B, value: B::Scalar) -> Self {
        Self {
            cpu,
            raw: cpu.splat(value),
        }
    }

    #[inline(always)]
    pub(crate) fn zero(cpu: B) -> Self {
        Self::splat(cpu, B::Scalar::ZERO)
    }

    /// Loads up to `count` lanes, and takes the others from `self`.
    ///
    /// # Safety
    /// `from` is readable for `count.min(LANES)` initialised elements.
    #[inline(always)]
    pub(crate) unsafe fn load(self, from: *const B::Scalar, count: usize) -> Self {
        // SAFETY: `Raw` is an array of `LANES` scalars, and neither branch reads more than
        // the caller vouches for.
        self.with(unsafe {
            if count >= B::LANES {
                (*from.cast::<Unaligned<B::Raw>>()).0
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
    pub(crate) unsafe fn store(self, to: *mut B::Scalar, count: usize) {
        // SAFETY: as in `load`.
        unsafe {
            if count >= B::LANES {
                *to.cast::<Unaligned<B::Raw>>() = Unaligned(self.raw);
            } else {
                self.cpu.store_first(to, count, self.raw);
            }
        }
    }

    /// The start of `from`; lanes past its end come from `self`.
    #[inline(always)]
    pub(crate) fn read(self, from: &[B::Scalar]) -> Self {
        // SAFETY: the slice is readable for its length.
        unsafe { self.load(from.as_ptr(), from.len()) }
    }

    /// Overwrites the start of `to` with as many lanes as fit.
    #[inline(always)]
    pub(crate) fn write(self, to: &mut [B::Scalar]) {
        // SAFETY: the slice is writable for its length.
        unsafe { self.store(to.as_mut_ptr(), to.len()) }
    }

    /// Initialises the start of `to` with as many lanes as fit.
    #[inline(always)]
    pub(crate) fn init(self, to: &mut [MaybeUninit<B::Scalar>]) {
        // SAFETY: the slice is writable for its length.
        unsafe { self.store(to.as_mut_ptr().cast(), to.len()) }
    }

    /// The lanes, followed by zeros.
    #[inline(always)]
    pub(crate) fn to_array(self) -> [B::Scalar; MAX_LANES] {
        let mut lanes = [B::Scalar::ZERO; MAX_LANES];
        self.write(&mut lanes);
        lanes
    }

    #[inline(always)]
    pub(crate) fn first(self) -> B::Scalar {
        self.to_array()[0]
    }

    /// See [`Backend::exchange`].
    #[inline(always)]
    pub(crate) fn exchange(self, other: Self, width: usize) -> [Self; 2] {
        let [even, odd] = self.cpu.exchange(self.raw, other.raw, width);
        [self.with(even), self.with(odd)]
    }

    /// Combines all lanes pairwise, and leaves the result in every lane.
    #[inline(always)]
    pub(crate) fn across(mut self, combine: impl Fn(Self, Self) -> Self) -> Self {
        for step in 0..B::LANES.ilog2() {
            let [even, odd] = self.exchange(self, 1 << step);
            self = combine(even, odd);
        }
        self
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
        if WIDTH < B::LANES {
            for pair in 0..B::LANES / 2 {
                let row = pair / WIDTH * 2 * WIDTH + pair % WIDTH;
                [rows[row], rows[row + WIDTH]] = rows[row].exchange(rows[row + WIDTH], WIDTH);
            }
        }
    }
}

/// Defines methods that hand their arguments to the back end's method of the same name.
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
        impl<B: Backend> $trait for Vector<B> {
            type Output = Self;
            forward!(fn $name(other););
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl<B: Backend> Arithmetic for Vector<B> {
    forward! {
        fn maximum(other);
        fn minimum(other);
    }
}

impl<B: FloatBackend> Vector<B> {
    forward! {
        pub(super) fn and_bits(other);
        pub(super) fn xor_bits(other);
        pub(super) fn add_bits(other);
        pub(super) fn shift_to_exponent();
        pub(super) fn shift_from_exponent();
    }

    #[inline(always)]
    pub(super) fn constant_bits(self, bits: u64) -> Self {
        Self::splat(self.cpu, B::Scalar::with_bits(bits))
    }

    /// The sign bit alone.
    #[inline(always)]
    pub(super) fn sign_bit(self) -> Self {
        self.and_bits(self.constant(-0.0))
    }
}

impl<B: FloatBackend> Neg for Vector<B> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self.xor_bits(self.constant(-0.0))
    }
}

macro_rules! comparisons {
    ($($name:ident),*) => {$(
        #[inline(always)]
        fn $name(self, other: Self) -> B::Mask {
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

impl<B: FloatBackend> Real for Vector<B> {
    type Mask = B::Mask;

    forward! {
        fn mul_add(factor, term);
        fn sqrt();
        fn floor();
    }
    comparisons!(less, less_equal, equal);
    transcendentals!(exp, ln, sin, cos, tanh, erf, erfc, normal_cdf, gelu_slope);

    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self::splat(self.cpu, B::Scalar::from_f64(value))
    }

    #[inline(always)]
    fn select(mask: B::Mask, yes: Self, no: Self) -> Self {
        yes.with(yes.cpu.select(mask, yes.raw, no.raw))
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.xor_bits(self.sign_bit())
    }
}
