//! The CPU's interpreter. Its accumulator is a block of several vectors, held in registers, so that
//! one dispatch serves many elements. Each place is such a block, on the stack or within an input.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::Range;
use std::{ptr, slice};

use arrayvec::ArrayVec;

use super::expression::Operation;
use super::program::{ACCUMULATOR, FusedProgram, MAX_PLACES, MAX_PROGRAM_INPUTS};
use crate::kernels::kernel_table;
use crate::operand::Out;
use crate::share::share_slices;
use crate::simd::{FloatSimd, LINE_BYTES, MAX_LANES, Vector, enter, prefetch};
use crate::threads::take;
use crate::{Arithmetic, Binary, Dst, Float, Real, Src, Unary};

/// The vectors in a block: enough to hide an instruction's latency, and half of AVX2's registers.
const VECTORS: usize = 8;
/// Most programs have at most this many blocks, and so touch little of the stack.
const FEW_BLOCKS: usize = 32;
/// How many bytes ahead the inputs are asked for. The processor itself stops at each page's end.
const AHEAD: usize = 2048;

/// Room for a block of any instruction set.
#[repr(align(64))]
struct BlockRoom(#[expect(dead_code)] [u8; VECTORS * 64]);

/// Computes the next `len` elements of the result, from what each input holds for them.
pub type Evaluate<'a, T> = dyn FnMut(&[Src<'_, T>], usize) + 'a;

type Feed<'a, T> = dyn Fn(&mut Evaluate<'_, T>) + 'a;
type RunBlocks<T> = unsafe fn(&mut Machine<'_, T>, *mut T, usize);

/// How the interpreter carries out an [`Operation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Opcode {
    Add,
    Sub,
    Mul,
    Div,
    Maximum,
    Minimum,
    MulAdd,
    Less,
    LessEqual,
    Equal,
    Select,
    Relu,
    Neg,
    Abs,
    Square,
    Sqrt,
    Copy,
    /// By the op's own kernel, which is too long to be compiled again here.
    Call,
}

impl Opcode {
    pub(super) fn of(operation: Operation) -> Self {
        match operation {
            Operation::Binary(Binary::Add) => Self::Add,
            Operation::Binary(Binary::Sub) => Self::Sub,
            Operation::Binary(Binary::Mul) => Self::Mul,
            Operation::Binary(Binary::Div) => Self::Div,
            Operation::Binary(Binary::Maximum) => Self::Maximum,
            Operation::Binary(Binary::Minimum) => Self::Minimum,
            Operation::MulAdd => Self::MulAdd,
            Operation::Less => Self::Less,
            Operation::LessEqual => Self::LessEqual,
            Operation::Equal => Self::Equal,
            Operation::Select => Self::Select,
            Operation::Unary(Unary::Relu) => Self::Relu,
            Operation::Unary(Unary::Neg) => Self::Neg,
            Operation::Unary(Unary::Abs) => Self::Abs,
            Operation::Unary(Unary::Square) => Self::Square,
            Operation::Unary(Unary::Sqrt) => Self::Sqrt,
            Operation::StopGradient | Operation::WithSlope => Self::Copy,
            Operation::Unary(_) | Operation::UnaryGrad(_) | Operation::Pow => Self::Call,
        }
    }
}

kernel_table! {
    struct FuseKernels<T, S> {
        part: fn(&FusedProgram, Out<'_, T>, &Feed<'_, T>) = part_kernel::<S>,
    }
}

/// Fills `out` with the results of `program`.
///
/// `feed` gets a range of the elements, on some thread, and hands the inputs of that range to the
/// [`Evaluate`], in order and in pieces of any length.
///
/// # Panics
/// If the pieces do not add up to the range, or do not have a slice of their length or a number for
/// each input of the program.
pub fn run_fused<'o, T: Float>(
    program: &FusedProgram,
    mut out: Dst<'o, T>,
    feed: &(dyn Fn(Range<usize>, &mut Evaluate<'_, T>) + Sync),
) -> &'o mut [T] {
    let part = FuseKernels::<T>::active().part;
    let cost = cost(program, out.len());
    // SAFETY: these are the elements of `out`, to which the kernel writes nothing but values.
    let slots: Out<'_, T> =
        unsafe { slice::from_raw_parts_mut(out.as_mut_ptr().cast(), out.len()) };
    share_slices(cost, VECTORS * MAX_LANES, [slots], &|range, [out]| {
        part(program, out, &|evaluate| feed(range.clone(), evaluate));
    });
    // SAFETY: the parts cover `out`, and each has checked that it wrote all of its elements.
    unsafe { out.assume_init() }
}

/// About how many nanoseconds `len` elements take.
fn cost(program: &FusedProgram, len: usize) -> usize {
    let instructions = program.instructions().iter();
    let each = instructions.map(|it| if it.opcode == Opcode::Call { 16 } else { 1 });
    (len / 32).saturating_mul(8 + each.sum::<usize>())
}

fn part_kernel<S: FloatSimd>(
    program: &FusedProgram,
    out: Out<'_, S::Scalar>,
    feed: &Feed<'_, S::Scalar>,
) {
    run_part(program, out, feed, (run_blocks::<S>, VECTORS * S::LANES));
}

#[inline(never)]
fn run_part<T: Float>(
    program: &FusedProgram,
    mut out: Out<'_, T>,
    feed: &Feed<'_, T>,
    (run_blocks, block): (RunBlocks<T>, usize),
) {
    let blocks = program.places() + 1;
    let lend = match blocks <= FEW_BLOCKS {
        true => lend_room::<T, FEW_BLOCKS>,
        false => lend_room::<T, { MAX_PLACES + 1 }>,
    };
    lend(&mut |room| {
        let mut places = ArrayVec::<_, MAX_PLACES>::new();
        let room = &mut room[..blocks * block];
        // Spare lanes hold ones, which are a cheap argument for every formula.
        room.fill(MaybeUninit::new(T::ONE));
        for (place, &number) in room.chunks_exact_mut(block).zip(program.numbers()) {
            place.fill(MaybeUninit::new(T::from_f64(number)));
        }
        let room = room.as_mut_ptr().cast::<T>();
        places.extend((0..program.places()).map(|place| room.wrapping_add(place * block)));
        let mut machine = Machine {
            program,
            run_blocks,
            block,
            room,
            places: &mut places,
            moving: ArrayVec::new(),
        };
        feed(&mut |inputs, len| machine.evaluate(inputs, take(&mut out, len)));
    });
    assert!(out.is_empty(), "the inputs end before the output");
}

#[inline(never)]
fn lend_room<T, const BLOCKS: usize>(body: &mut dyn FnMut(Out<'_, T>)) {
    let mut room = MaybeUninit::<[BlockRoom; BLOCKS]>::uninit();
    let len = size_of_val(&room) / size_of::<T>();
    // SAFETY: the room is that long, aligned for any float, and stays uninitialised for its type.
    body(unsafe { slice::from_raw_parts_mut(room.as_mut_ptr().cast(), len) });
}

/// Invariant: `room` is a block of `block` initialised elements for each place of the program, and
/// a spare one, that nothing else uses. Each of `places` but the inputs' points to its own block.
struct Machine<'a, T> {
    program: &'a FusedProgram,
    run_blocks: RunBlocks<T>,
    block: usize,
    room: *mut T,
    places: &'a mut [*mut T],
    /// The places that point into an input's slice, and move on after each block.
    moving: ArrayVec<usize, MAX_PROGRAM_INPUTS>,
}

impl<T: Float> Machine<'_, T> {
    /// The block of the room that belongs to `place`.
    #[inline(always)]
    fn own_block(&self, place: usize) -> *mut T {
        self.room.wrapping_add(place * self.block)
    }

    #[inline(always)]
    fn spare_block(&self) -> *mut T {
        self.own_block(self.places.len())
    }

    fn evaluate(&mut self, inputs: &[Src<'_, T>], out: Out<'_, T>) {
        assert_eq!(inputs.len(), self.program.inputs());
        self.moving.clear();
        for (place, &input) in (self.program.numbers().len()..).zip(inputs) {
            self.places[place] = self.own_block(place);
            match input {
                Src::Slice(values) => {
                    assert_eq!(
                        values.len(),
                        out.len(),
                        "an input's length is not the output's"
                    );
                    self.places[place] = values.as_ptr().cast_mut();
                    self.moving.push(place);
                }
                Src::Scalar(value) => {
                    // SAFETY: by the invariant.
                    unsafe { slice::from_raw_parts_mut(self.places[place], self.block) }
                        .fill(value);
                }
                Src::Dst => panic!("an expression does not work in place"),
            }
        }
        let (whole, rest) = (
            out.len() >> self.block.ilog2(),
            out.len() & (self.block - 1),
        );
        let out = out.as_mut_ptr().cast::<T>();
        // SAFETY: the slices and `out` have `whole` blocks and then `rest` elements, which is less
        // than a block, and lie apart from the room. Every other input has its own block.
        unsafe {
            (self.run_blocks)(self, out, whole);
            if rest > 0 {
                while let Some(place) = self.moving.pop() {
                    ptr::copy_nonoverlapping(self.places[place], self.own_block(place), rest);
                    self.places[place] = self.own_block(place);
                }
                let spare = self.spare_block();
                (self.run_blocks)(self, spare, 1);
                ptr::copy_nonoverlapping(spare, out.add(whole * self.block), rest);
            }
        }
    }
}

/// Runs the program `count` times, and leaves the moving places after what they gave.
///
/// # Safety
/// The machine's blocks are `VECTORS` of `S`. `out` is writable for `count` blocks. Each moving place
/// is readable for as many, and each other input's for one.
unsafe fn run_blocks<S: FloatSimd>(
    machine: &mut Machine<'_, S::Scalar>,
    out: *mut S::Scalar,
    count: usize,
) {
    let cpu = S::new();
    enter!(S, cpu, {
        let (block, spare) = (VECTORS * S::LANES, machine.spare_block());
        let (instructions, moving) = (machine.program.instructions(), &machine.moving[..]);
        let (places, zero) = (&mut *machine.places, Vector::zero(cpu));
        let one = zero.constant(1.0);
        let mut held = [zero; VECTORS];

        // Sets each vector `$x` of the accumulator, from the vectors of the blocks `$b` beside it.
        macro_rules! update {
            ($x:pat_param $(, $b:ident = $from:expr)* => $value:expr) => {{
                $(let $b = $from;)*
                for (_i, vector) in held.iter_mut().enumerate() {
                    // SAFETY: every place, and the spare block, is readable for a block.
                    $(let $b = unsafe { zero.load($b.add(_i * S::LANES), S::LANES) };)*
                    let $x = *vector;
                    *vector = $value;
                }
            }};
        }
        macro_rules! store {
            ($to:expr) => {{
                let to: *mut S::Scalar = $to;
                for (i, vector) in held.iter().enumerate() {
                    // SAFETY: it is a block of `out`, the spare one, or that of a temporary, since
                    // a program has no other targets.
                    unsafe { vector.store(to.add(i * S::LANES), S::LANES) };
                }
            }};
        }

        for turn in 0..count {
            for instruction in instructions {
                // Any call here, as to an `array::map` that is not inlined, would spill the accumulator.
                let [first, second, third] = instruction.operands;
                let (first, second, third) = (first as usize, second as usize, third as usize);
                if first != usize::from(ACCUMULATOR) {
                    update!(_, a = places[first] => a);
                }
                match instruction.opcode {
                    Opcode::Add => update!(a, b = places[second] => a + b),
                    Opcode::Sub => update!(a, b = places[second] => a - b),
                    Opcode::Mul => update!(a, b = places[second] => a * b),
                    Opcode::Div => update!(a, b = places[second] => a / b),
                    Opcode::Maximum => update!(a, b = places[second] => a.maximum(b)),
                    Opcode::Minimum => update!(a, b = places[second] => a.minimum(b)),
                    Opcode::MulAdd => {
                        update!(a, b = places[second], c = places[third] => a.mul_add(b, c));
                    }
                    Opcode::Less => {
                        update!(a, b = places[second] => Vector::select(a.less(b), one, zero));
                    }
                    Opcode::LessEqual => {
                        update!(a, b = places[second] => Vector::select(a.less_equal(b), one, zero));
                    }
                    Opcode::Equal => {
                        update!(a, b = places[second] => Vector::select(a.equal(b), one, zero));
                    }
                    Opcode::Select => update!(a, yes = places[second], no = places[third] => {
                        Vector::select(a.equal(zero), no, yes)
                    }),
                    Opcode::Relu => update!(a => Vector::select(a.less_equal(zero), zero, a)),
                    Opcode::Neg => update!(a => -a),
                    Opcode::Abs => update!(a => a.abs()),
                    Opcode::Square => update!(a => a * a),
                    Opcode::Sqrt => update!(a => a.sqrt()),
                    Opcode::Copy => {}
                    Opcode::Call => {
                        store!(spare);
                        // SAFETY: both are initialised blocks, and no place is the spare one.
                        let (a, b) = unsafe {
                            let b = slice::from_raw_parts(places[second], block);
                            (slice::from_raw_parts_mut(spare, block), b)
                        };
                        call(instruction.operation, a, b);
                        update!(_, result = spare => result);
                    }
                }
                if instruction.target != ACCUMULATOR {
                    store!(places[usize::from(instruction.target)]);
                }
            }
            store!(out.wrapping_add(turn * block));
            for &place in moving {
                let ahead = places[place].wrapping_byte_add(AHEAD);
                for line in 0..size_of_val(&held) / LINE_BYTES {
                    prefetch(ahead.wrapping_byte_add(line * LINE_BYTES));
                }
                places[place] = places[place].wrapping_add(block);
            }
        }
    });
}

/// Overwrites `a` with the operation's result, by its own kernel.
#[inline(never)]
fn call<T: Float>(operation: Operation, a: &mut [T], b: &[T]) {
    let (kernels, a, both) = (T::float_kernels(), Dst::Init(a), [Src::Dst, Src::Slice(b)]);
    match operation {
        Operation::Unary(op) => (kernels.unary)(op, &[Src::Dst], a),
        Operation::UnaryGrad(op) => (kernels.unary_grad)(op, &both, a),
        Operation::Pow => (kernels.pow)(&both, a),
        _ => unreachable!("it has an opcode of its own"),
    }
}
