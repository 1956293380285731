//! The encoding and the launch of a fused program.

use std::array;

use ndspace_arena::Result;
use ndspace_cuda::{THREADS, formula_code};
use ndspace_ops::{
    ACCUMULATOR, Instruction, MAX_PROGRAM_INPUTS, MulAdd, Operation, Pow, UnaryGrad,
};

use super::{Address, Cuda, CudaKernel, LaunchGrid, PackedWalk, Parameter, float_bits, target};
use crate::backend::{PlainView, ScratchSize, ScratchView, fuse::FuseCall};

// These four are as in `fuse.cu`.
const PACK_BYTES: usize = 16;
const PAGE_WORDS: usize = 256;
const LOCAL_PLACES: usize = 32;
const FIRST_OWN_CODE: u32 = 0x100;

/// The most blocks for a long program. Each of their threads keeps its values in scratch.
const LONG_GRID: usize = 256;

impl FuseCall<'_> {
    /// The length of the program: a word for each number, and then for each instruction.
    fn words(&self) -> usize {
        self.program.numbers().len() + self.program.instructions().len()
    }

    /// How many values each thread keeps.
    fn values(&self) -> usize {
        self.program.places() - self.program.numbers().len()
    }

    /// Whether the program is too large for a kernel's parameters, or for a thread's memory.
    fn is_long(&self) -> bool {
        self.words() > PAGE_WORDS || self.values() > LOCAL_PLACES
    }

    fn input(&self, n: usize) -> Option<&PlainView<'_>> {
        self.inputs.get(n).filter(|_| self.program.reads(n))
    }

    /// The inputs, and then the output.
    fn walk(&self) -> PackedWalk<{ MAX_PROGRAM_INPUTS + 1 }> {
        let mut layouts = array::from_fn(|n| self.input(n).map(|view| view.layout));
        layouts[MAX_PROGRAM_INPUTS] = Some(self.out.layout);
        let len = match self.is_long() {
            true => 1,
            false => PACK_BYTES / self.out.dtype().size(),
        };
        PackedWalk::in_packs_of(len, self.out.layout.shape(), layouts)
    }

    fn long_grid(&self) -> LaunchGrid {
        LaunchGrid(LaunchGrid::each(self.out.len()).0.min(LONG_GRID))
    }

    /// The program's words from `first` on.
    fn page(&self, first: usize) -> [u64; PAGE_WORDS] {
        let numbers = self.program.numbers().iter();
        let numbers = numbers.map(|&number| float_bits(self.out.dtype(), number));
        let instructions = self.program.instructions().iter().map(encode);
        let mut words = numbers.chain(instructions).skip(first);
        array::from_fn(|_| words.next().unwrap_or(0))
    }
}

/// Twelve bits for each of the three operands, the target and the code, from the lowest up.
/// An unused operand names the accumulator.
fn encode(instruction: &Instruction) -> u64 {
    let code = match instruction.operation {
        Operation::Unary(op) => formula_code(op.name()),
        Operation::UnaryGrad(op) => formula_code(UnaryGrad(op).name()),
        Operation::Binary(op) => formula_code(op.name()),
        Operation::MulAdd => formula_code(MulAdd.name()),
        Operation::Pow => formula_code(Pow.name()),
        Operation::Less => FIRST_OWN_CODE,
        Operation::LessEqual => FIRST_OWN_CODE + 1,
        Operation::Equal => FIRST_OWN_CODE + 2,
        Operation::Select => FIRST_OWN_CODE + 3,
        Operation::StopGradient | Operation::WithSlope => FIRST_OWN_CODE + 4,
    };
    let mut operands = instruction.operands;
    operands[instruction.operation.arity()..].fill(ACCUMULATOR);
    let [a, b, c] = operands;
    let fields = [instruction.target, c, b, a].map(|field| u64::from(field & 0xfff));
    (fields.into_iter()).fold(code.into(), |word, field| word << 12 | field)
}

impl CudaKernel for FuseCall<'_> {
    fn scratch(&self, _: Cuda) -> Result<ScratchSize> {
        if !self.is_long() {
            return Ok(ScratchSize::NONE);
        }
        let bytes = self.long_grid().0 * THREADS * self.values() * self.out.dtype().size();
        Ok(ScratchSize::of::<i64>(self.words() + bytes.div_ceil(8)))
    }

    fn queue(self, cuda: Cuda, scratch: ScratchView<'_>) -> Result<()> {
        let (dtype, walk, words) = (self.out.dtype(), self.walk(), self.words());
        let (numbers, page) = (self.program.numbers().len(), self.page(0));
        let mut kernel = ("fuse", walk.grid(), Parameter::of(&page));
        if let Some(scratch) = scratch.0 {
            let memory = target(scratch);
            for first in (0..words).step_by(PAGE_WORDS) {
                let (page, count) = (self.page(first), PAGE_WORDS.min(words - first));
                let parameters = parameters![Parameter::of(&page), first, count, memory];
                cuda.launch("store_page", dtype, LaunchGrid::each(count), parameters)?;
            }
            kernel = ("fuse_long", self.long_grid(), memory.into());
        }
        let [a, b, c, d, e, f, g, h, i]: [Address; MAX_PROGRAM_INPUTS] =
            array::from_fn(|n| self.input(n).map_or(Address::NULL, PlainView::address));
        let ((name, grid, program), [numbers, words]) =
            (kernel, [numbers, words].map(|n| n as u32));
        let parameters = parameters![
            program, numbers, words, &walk, a, b, c, d, e, f, g, h, i, self.out
        ];
        cuda.launch(name, dtype, grid, parameters)
    }
}
