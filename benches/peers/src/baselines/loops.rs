//! An expression as a plain loop, into a result that exists already.

use std::{convert::Infallible, hint::black_box};

use crate::expressions::{eight_ops, fractions};
use crate::job::{Job, Outcome, boxed, time};
use crate::patterns::checksum;

pub fn eight(function: &str, len: usize) -> Outcome<Box<dyn Job>> {
    match function {
        "sqrt" => around(f32::sqrt, len),
        "exp" => around(f32::exp, len),
        "tanh" => around(f32::tanh, len),
        _ => Err(format!("unknown function {function}").into()),
    }
}

fn around(function: impl Fn(f32) -> f32 + 'static, len: usize) -> Outcome<Box<dyn Job>> {
    let inputs = fractions(len);
    let fill = move |result: &mut [f32]| {
        let [a, b, c] = black_box(&inputs);
        for (((y, &a), &b), &c) in result.iter_mut().zip(a).zip(b).zip(c) {
            *y = eight_ops!(a, b, c, function);
        }
        black_box(result);
        Ok::<_, Infallible>(())
    };
    let mut result = vec![0.0; len];
    fill(&mut result)?;
    let sum = checksum(&result);
    boxed(move |steps| Ok((time(steps, || fill(&mut result))?, sum)))
}
