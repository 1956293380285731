//! A fused program gives the bits of its separate ops.

use ndspace_ops::{
    Binary, Dst, Entry, Expression, Float, Formula, FusedProgram, MAX_FUSED_STEPS, MulAdd,
    Operation, Pow, Src, Unary, UnaryGrad, run_fused,
};

use crate::support::{LENGTHS, Random, assert_same, output, test_types};

const INPUTS: usize = 4;

fn random_expression(random: &mut Random, steps: usize) -> Expression {
    use Operation::*;
    let mut expression = Expression::default();
    (0..INPUTS - 1).for_each(|input| _ = expression.push(Entry::Input(input as u8)));
    for _ in 0..steps {
        let len = expression.entries().len();
        // Mostly recent values, so that much of the expression counts.
        let arguments = [2, 6, len].map(|reach| (len - 1 - random.below(reach.min(len))) as u16);
        let arguments = [0, 1, 2].map(|_| arguments[random.below(3)]);
        let others = [
            MulAdd,
            Pow,
            Less,
            LessEqual,
            Equal,
            Select,
            StopGradient,
            WithSlope,
        ];
        expression.push(match random.below(8) {
            0 => Entry::Number(random.below(9) as f64 * 0.5 - 2.0),
            1 | 2 => Entry::Apply(Unary(pick(random, self::Unary::ALL)), arguments),
            3 | 4 => Entry::Apply(pick(random, &others), arguments),
            _ => Entry::Apply(Binary(pick(random, self::Binary::ALL)), arguments),
        });
    }
    expression
}

fn pick<T: Copy>(random: &mut Random, choices: &[T]) -> T {
    choices[random.below(choices.len())]
}

fn op_by_op<T: Float>(entries: &[Entry], inputs: &[Vec<T>]) -> Vec<T> {
    let (len, mut values) = (inputs[0].len(), Vec::<Vec<T>>::new());
    for &entry in entries {
        values.push(match entry {
            Entry::Input(input) => inputs[usize::from(input)].clone(),
            Entry::Number(number) => vec![T::from_f64(number); len],
            Entry::Apply(operation, arguments) => {
                apply(operation, arguments.map(|id| &values[usize::from(id)][..]))
            }
        });
    }
    values.pop().unwrap()
}

fn apply<T: Float>(operation: Operation, [a, b, c]: [&[T]; 3]) -> Vec<T> {
    let ([x, y, z], mut out) = ([a, b, c].map(Src::Slice), a.to_vec());
    let each = |value: &dyn Fn(usize) -> T| Vec::from_iter((0..a.len()).map(value));
    let test = |holds: fn(&T, &T) -> bool| each(&|i| T::from_f64(holds(&a[i], &b[i]).into()));
    let out = Dst::Init(&mut out);
    match operation {
        Operation::Unary(op) => op.run([x], out).to_vec(),
        Operation::UnaryGrad(op) => UnaryGrad(op).run([x, y], out).to_vec(),
        Operation::Binary(op) => op.run([x, y], out).to_vec(),
        Operation::MulAdd => MulAdd.run([x, y, z], out).to_vec(),
        Operation::Pow => Pow.run([x, y], out).to_vec(),
        Operation::Less => test(T::lt),
        Operation::LessEqual => test(T::le),
        Operation::Equal => test(T::eq),
        Operation::Select => each(&|i| if a[i] != T::ZERO { b[i] } else { c[i] }),
        Operation::StopGradient | Operation::WithSlope => a.to_vec(),
    }
}

/// Compares both ways on `len` elements, fed in pieces, and gives the program's places.
fn check<T: Float>(entries: &[Entry], len: usize, random: &mut Random) -> usize {
    let mut inputs = [(); INPUTS].map(|()| random.floats::<T>(len, -2.0, 2.0));
    inputs[1] = random.whole(len);
    let number = T::from_f64(0.75);
    inputs[2].fill(number);
    let (mut program, piece) = (FusedProgram::default(), pick(random, &[50, 256, 9999]));
    program.compile(entries, INPUTS);
    let got = output(len, |out| {
        run_fused(&program, Dst::Uninit(out), &|range, evaluate| {
            for start in range.clone().step_by(piece) {
                let piece = start..range.end.min(start + piece);
                let mut pieces = inputs.each_ref().map(|x| Src::Slice(&x[piece.clone()]));
                pieces[2] = Src::Scalar(number);
                evaluate(&pieces, piece.len());
            }
        })
    });
    assert_same(&got, &op_by_op(entries, &inputs), entries);
    program.places()
}

fn gradient(forward: &Expression, input: usize) -> Expression {
    let mut gradient = Expression::default();
    gradient.differentiate(forward.entries(), input, INPUTS - 1);
    gradient
}

test_types!(random_programs_match_their_ops: f32 f64);
fn random_programs_match_their_ops<T: Float>() {
    let random = &mut Random(18);
    for turn in 0..400 {
        let expression = random_expression(random, turn % 25);
        let len = LENGTHS[turn % 22];
        check::<T>(expression.entries(), len, random);
        check::<T>(gradient(&expression, turn % 3).entries(), len, random);
    }
}

test_types!(the_largest_gradients_fit: f32 f64);
fn the_largest_gradients_fit<T: Float>() {
    // A maximum has the longest rule. Each value is read again much later, so that many sums are open.
    let mut expression = Expression::default();
    (0..INPUTS - 1).for_each(|input| _ = expression.push(Entry::Input(input as u8)));
    let last = (MAX_FUSED_STEPS + INPUTS - 2) as u16;
    for at in INPUTS as u16 - 1..=last {
        let op = [Binary::Maximum, Binary::Minimum][usize::from(at % 2)];
        let arguments = [at - 1, (at - 3).min(last - at), 0];
        expression.push(Entry::Apply(Operation::Binary(op), arguments));
    }
    let places = check::<T>(gradient(&expression, 0).entries(), 300, &mut Random(1));
    assert!(places > MAX_FUSED_STEPS, "{places}");
}

#[test]
#[should_panic(expected = "the inputs end before the output")]
fn an_output_is_never_left_unwritten() {
    let mut program = FusedProgram::default();
    program.compile(&[Entry::Input(0)], 1);
    output(9, |out| {
        run_fused(&program, Dst::Uninit(out), &|_, evaluate| {
            evaluate(&[Src::Scalar(1f32)], 8)
        })
    });
}
