//! Compiles an expression for a machine with one accumulator.
//!
//! Values lie in numbered places: first the numbers, then the inputs, then the temporaries. A result
//! that only the next instruction reads stays in the accumulator, and needs no place.

use std::iter::repeat_n;

use arrayvec::ArrayVec;

use super::expression::{Entry, MAX_ENTRIES, MAX_FORWARD, MAX_FUSED_INPUTS, Operation};
use super::kernel::Opcode;
use crate::Binary;

/// The most inputs of a program. A gradient has one more than its expression.
pub const MAX_PROGRAM_INPUTS: usize = MAX_FUSED_INPUTS + 1;

/// The most places. A gradient holds at most a value and a sum for each entry of its expression,
/// and a few for the rule at hand.
pub(super) const MAX_PLACES: usize = 2 * MAX_FORWARD + 16;

/// Stands for the accumulator where an [`Instruction`] names a place.
pub const ACCUMULATOR: u16 = u16::MAX;

/// Puts the result of an operation in the accumulator, and then in `target`.
#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    /// [`Operation::StopGradient`] stands for a copy, and [`Operation::WithSlope`] never occurs.
    pub operation: Operation,
    /// The places of its arguments. Only the first can be the accumulator, and unused ones are 0.
    pub operands: [u16; 3],
    /// A temporary, or the accumulator alone.
    pub target: u16,
    pub(super) opcode: Opcode,
}

/// Instructions that leave the result of an expression in the accumulator.
#[derive(Debug, Default)]
pub struct FusedProgram {
    instructions: ArrayVec<Instruction, MAX_ENTRIES>,
    numbers: ArrayVec<f64, MAX_PLACES>,
    inputs: usize,
    is_read: [bool; MAX_PROGRAM_INPUTS],
    places: usize,
}

/// What the compiler knows of an entry.
#[derive(Clone, Copy)]
struct ProgramUsage {
    /// The entry that computes its value.
    source: u16,
    /// The last entry that reads it, or 0 if none does.
    last_reader: u16,
    place: u16,
}

impl FusedProgram {
    /// Fills this empty program with what the last of `entries` needs, for that many `inputs`.
    ///
    /// # Panics
    /// If the entries are not those of an expression within the limits, or of its gradient.
    pub fn compile(&mut self, entries: &[Entry], inputs: usize) {
        assert!(self.instructions.is_empty() && inputs <= MAX_PROGRAM_INPUTS);
        let mut usages = ArrayVec::<_, MAX_ENTRIES>::new();
        let unused = ProgramUsage {
            source: 0,
            last_reader: 0,
            place: ACCUMULATOR,
        };
        usages.extend(repeat_n(unused, entries.len()));
        let result = find_readers(entries, &mut usages);
        self.inputs = inputs;
        self.place_leaves(entries, &mut usages);
        self.emit(entries, &mut usages);
        if self.instructions.is_empty() {
            self.push(Operation::StopGradient, [usages[result].place, 0, 0]);
        }
        assert!(self.places <= MAX_PLACES);
    }

    /// Gives the numbers and the inputs their places.
    fn place_leaves(&mut self, entries: &[Entry], usages: &mut [ProgramUsage]) {
        for (entry, usage) in entries.iter().zip(&mut *usages) {
            if let (&Entry::Number(number), 1..) = (entry, usage.last_reader) {
                usage.place = self.numbers.len() as u16;
                self.numbers.push(number);
            }
        }
        for (entry, usage) in entries.iter().zip(usages) {
            if let (&Entry::Input(input), 1..) = (entry, usage.last_reader) {
                self.is_read[..self.inputs][usize::from(input)] = true;
                usage.place = self.numbers.len() as u16 + u16::from(input);
            }
        }
        self.places = self.numbers.len() + self.inputs;
    }

    fn emit(&mut self, entries: &[Entry], usages: &mut [ProgramUsage]) {
        let temporaries = self.places as u16..ACCUMULATOR;
        let mut free = ArrayVec::<u16, MAX_PLACES>::new();
        // The entry whose value is in the accumulator.
        let mut held = None;
        for (at, &entry) in entries.iter().enumerate() {
            let (Entry::Apply(operation, arguments), 1..) = (entry, usages[at].last_reader) else {
                continue;
            };
            let mut arguments = arguments.map(|id| usize::from(usages[usize::from(id)].source));
            let arguments = &mut arguments[..operation.arity()];
            if commutes(operation) && held == Some(arguments[1]) {
                arguments.swap(0, 1);
            }
            if let Some(held) = held
                && (usize::from(usages[held].last_reader) > at || arguments[1..].contains(&held))
            {
                usages[held].place = free.pop().unwrap_or_else(|| {
                    self.places += 1;
                    self.places as u16 - 1
                });
                let previous = self.instructions.last_mut().expect("it made that value");
                previous.target = usages[held].place;
            }
            let mut operands = [0; 3];
            for (operand, &argument) in operands.iter_mut().zip(&*arguments) {
                *operand = usages[argument].place;
            }
            if held == Some(arguments[0]) {
                operands[0] = ACCUMULATOR;
            }
            self.push(operation, operands);
            for &argument in &*arguments {
                let usage = &mut usages[argument];
                if usize::from(usage.last_reader) == at && temporaries.contains(&usage.place) {
                    free.push(std::mem::replace(&mut usage.place, ACCUMULATOR));
                }
            }
            held = Some(at);
        }
    }

    fn push(&mut self, operation: Operation, operands: [u16; 3]) {
        self.instructions.push(Instruction {
            operation,
            operands,
            target: ACCUMULATOR,
            opcode: Opcode::of(operation),
        });
    }

    /// The instructions, in order.
    #[inline]
    pub fn instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    /// The values of the first places.
    #[inline]
    pub fn numbers(&self) -> &[f64] {
        &self.numbers
    }

    /// How many inputs follow the numbers.
    #[inline]
    pub fn inputs(&self) -> usize {
        self.inputs
    }

    /// Whether the result depends on that input.
    #[inline]
    pub fn reads(&self, input: usize) -> bool {
        self.is_read[input]
    }

    /// How many places there are in all.
    #[inline]
    pub fn places(&self) -> usize {
        self.places
    }
}

/// Notes each entry's source and last reader, and gives the source of the result.
fn find_readers(entries: &[Entry], usages: &mut [ProgramUsage]) -> usize {
    for (at, entry) in entries.iter().enumerate() {
        usages[at].source = match entry {
            Entry::Apply(Operation::StopGradient | Operation::WithSlope, [value, ..]) => {
                usages[..at][usize::from(*value)].source
            }
            _ => at as u16,
        };
    }
    let result = usize::from(usages[entries.len() - 1].source);
    usages[result].last_reader = u16::MAX;
    for (at, entry) in entries.iter().enumerate().rev() {
        if let (Entry::Apply(operation, arguments), 1..) = (entry, usages[at].last_reader) {
            for &argument in &arguments[..operation.arity()] {
                let source = usize::from(usages[..at][usize::from(argument)].source);
                usages[source].last_reader = usages[source].last_reader.max(at as u16);
            }
        }
    }
    result
}

/// Whether the first two arguments can change places. In a maximum, that would choose another zero.
fn commutes(operation: Operation) -> bool {
    matches!(
        operation,
        Operation::Binary(Binary::Add | Binary::Mul) | Operation::MulAdd | Operation::Equal
    )
}
