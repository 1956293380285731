//! Reverse-mode differentiation of an expression, by the rules of the separate ops.

use super::expression::{Entry, EntryId, Expression, MAX_FORWARD, Operation};
use crate::{Binary, Keeps, Unary};

impl Expression {
    /// Fills this empty expression with the gradient of `forward` for `input`, where the input
    /// numbered `dy` is the gradient of its result.
    ///
    /// It repeats all of `forward` and derives every gradient. Compiling drops what is not needed.
    pub fn differentiate(&mut self, forward: &[Entry], input: usize, dy: usize) {
        assert!(self.entries().is_empty());
        forward.iter().for_each(|&entry| _ = self.push(entry));
        let numbers = [0.0, 0.5].map(|number| self.push(Entry::Number(number)));
        let mut gradients = [None; MAX_FORWARD];
        gradients[forward.len() - 1] = Some(self.push(Entry::Input(dy as u8)));
        let mut result = numbers[0];
        for (at, &entry) in forward.iter().enumerate().rev() {
            match (entry, gradients[at]) {
                (Entry::Input(n), Some(gradient)) if usize::from(n) == input => result = gradient,
                (Entry::Apply(operation, arguments), Some(dy)) => {
                    let shares = self.shares(operation, arguments, [at as EntryId, dy], numbers);
                    for (argument, share) in arguments.into_iter().zip(shares) {
                        let Some(share) = share else { continue };
                        let sum = &mut gradients[usize::from(argument)];
                        *sum = Some(sum.map_or(share, |sum| self.binary(Binary::Add, sum, share)));
                    }
                }
                _ => {}
            }
        }
        self.end_at(result);
    }

    /// What each argument gets of `dy`, the gradient of the operation's result `y`.
    fn shares(
        &mut self,
        operation: Operation,
        [a, b, c]: [EntryId; 3],
        [y, dy]: [EntryId; 2],
        [zero, half]: [EntryId; 2],
    ) -> [Option<EntryId>; 3] {
        let both = |da, db| [Some(da), Some(db), None];
        match operation {
            Operation::Unary(Unary::Neg) => [Some(self.negative(dy)), None, None],
            Operation::Unary(op) => {
                let kept = if op.keeps() == Keeps::Input { a } else { y };
                let dx = self.apply(Operation::UnaryGrad(op), [kept, dy, 0]);
                [Some(dx), None, None]
            }
            Operation::Binary(Binary::Add) => both(dy, dy),
            Operation::Binary(Binary::Sub) => both(dy, self.negative(dy)),
            Operation::Binary(Binary::Mul) => both(self.times(dy, b), self.times(dy, a)),
            Operation::Binary(Binary::Div) => {
                let (da, negated) = (self.binary(Binary::Div, dy, b), self.negative(y));
                both(da, self.times(negated, da))
            }
            // As in PyTorch, a tie shares the gradient equally.
            Operation::Binary(extreme @ (Binary::Maximum | Binary::Minimum)) => {
                let (halved, ties) = (
                    self.times(dy, half),
                    self.apply(Operation::Equal, [a, b, 0]),
                );
                let tied = self.apply(Operation::Select, [ties, halved, dy]);
                let [smaller_a, smaller_b] = [[a, b, 0], [b, a, 0]].map(|pair| {
                    let is_smaller = self.apply(Operation::Less, pair);
                    self.apply(Operation::Select, [is_smaller, zero, tied])
                });
                match extreme {
                    Binary::Maximum => both(smaller_a, smaller_b),
                    _ => both(smaller_b, smaller_a),
                }
            }
            Operation::MulAdd => [self.times(dy, b), self.times(dy, a), dy].map(Some),
            Operation::Select => [
                None,
                Some(self.apply(Operation::Select, [a, dy, zero])),
                Some(self.apply(Operation::Select, [a, zero, dy])),
            ],
            Operation::WithSlope => both(dy, self.times(dy, c)),
            Operation::Less
            | Operation::LessEqual
            | Operation::Equal
            | Operation::Pow
            | Operation::StopGradient => [None; 3],
            Operation::UnaryGrad(_) => unreachable!("there are no second derivatives"),
        }
    }

    fn apply(&mut self, operation: Operation, arguments: [EntryId; 3]) -> EntryId {
        self.push(Entry::Apply(operation, arguments))
    }

    fn binary(&mut self, op: Binary, a: EntryId, b: EntryId) -> EntryId {
        self.apply(Operation::Binary(op), [a, b, 0])
    }

    fn times(&mut self, a: EntryId, b: EntryId) -> EntryId {
        self.binary(Binary::Mul, a, b)
    }

    fn negative(&mut self, a: EntryId) -> EntryId {
        self.apply(Operation::Unary(Unary::Neg), [a, 0, 0])
    }
}
