//! Users can write what the built-in ops do.

use std::panic::{AssertUnwindSafe, catch_unwind};

use ndspace::autograd::{Backward, Extra, Forward, Op};
use ndspace::prelude::*;

use crate::{assert_fails, scope};

struct CrossEntropy;

impl Op<1> for CrossEntropy {
    fn forward<'s>(&self, [x]: [&Array<'s>; 1], pass: &mut Forward<'s>) -> Result<Array<'s>> {
        let (labels, classes) = (pass.extra::<u32>(1)?, x.shape()[1]);
        let ids = Array::from_fn([classes], |class| class as u32)?;
        let one_hot = labels.insert_axis(1)?.equal(&ids)?.cast::<f32>()?;
        let logs = x.log_softmax(1)?;
        pass.save(&((logs.exp()? - &one_hot) / labels.len() as f32));
        (-logs * one_hot).sum_axis(1)?.mean_axis(0)
    }

    fn backward<'s>(&self, dy: Array<'s>, pass: &mut Backward<'_, 's>) -> Result<()> {
        let slope = pass.saved::<f32>()?;
        pass.give(0, slope * dy)
    }
}

/// Also checks that both rules are told which inputs need a gradient.
struct Concat(&'static [bool]);

impl Op<1> for Concat {
    fn forward<'s>(&self, [first]: [&Array<'s>; 1], pass: &mut Forward<'s>) -> Result<Array<'s>> {
        let needs: Vec<_> = (0..pass.input_count()).map(|at| pass.needs(at)).collect();
        assert_eq!(needs, self.0);
        let rest = (1..pass.input_count()).map(|at| pass.extra(at));
        let parts: Result<Vec<_>> = [Ok(first.clone())].into_iter().chain(rest).collect();
        Array::concat(0, &parts?)
    }

    fn backward<'s>(&self, dy: Array<'s>, pass: &mut Backward<'_, 's>) -> Result<()> {
        let mut start = 0;
        for at in 0..pass.input_count() {
            assert_eq!(pass.needs(at), self.0[at]);
            let end = start + pass.shape(at)[0];
            pass.give(at, dy.slice(0, start..end)?)?;
            start = end;
        }
        Ok(())
    }
}

#[test]
fn a_users_cross_entropy_matches_ours() -> Result<()> {
    let (scope, labels) = (scope(), Array::from_slice([3], &[1u32, 3, 0])?);
    let x = Tape::eval(&scope).watch(&Array::randn([3, 4], &mut Rng::seed(0))?);
    let (theirs, ours) = (
        CrossEntropy.apply_with([&x], [&labels])?,
        x.cross_entropy(&labels)?,
    );
    assert!((theirs.item()? - ours.item()?).abs() < 1e-6);
    let ([theirs], [ours]) = (theirs.gradients([&x])?, ours.gradients([&x])?);
    assert!((theirs - ours).abs()?.max()? < 1e-6);

    assert_fails(
        CrossEntropy.apply([&x]),
        ErrorKind::Index,
        &["input 1", "apply_with"],
    );
    assert_fails(
        CrossEntropy.apply_with([&x], [&x]),
        ErrorKind::Argument,
        &["f32", "u32"],
    );
    Ok(())
}

#[test]
fn a_users_concat_takes_any_number_of_inputs() -> Result<()> {
    let (scope, constant) = (scope(), Array::<f32>::ones([2])?);
    let tape = Tape::eval(&scope);
    let (a, b) = (
        tape.watch(&Array::ones([1])?),
        tape.watch(&Array::ones([2])?),
    );
    let extras = [Extra::from(&a), Extra::from(&constant), Extra::from(&b)];
    let y = Concat(&[false, true, false, true]).apply_with([&tape.input(&constant)], extras)?;
    let [da, db] = (y * Array::from_fn([7], |i| i as f32)?)
        .sum()?
        .gradients([&a, &b])?;
    assert_eq!((da.to_vec()?, db.to_vec()?), (vec![2.0], vec![5.0, 6.0]));
    Ok(())
}

/// An identity whose backward rule is this function.
struct Faulty(for<'a, 's> fn(Array<'s>, &mut Backward<'a, 's>) -> Result<()>);

impl Op<1> for Faulty {
    fn forward<'s>(&self, [x]: [&Array<'s>; 1], _: &mut Forward<'s>) -> Result<Array<'s>> {
        Ok(x.clone())
    }

    fn backward<'s>(&self, dy: Array<'s>, pass: &mut Backward<'_, 's>) -> Result<()> {
        self.0(dy, pass)
    }
}

#[test]
fn a_panic_in_a_rule_leaves_no_gradient() -> Result<()> {
    let mut params = [(); 2].map(|()| Param::new(Array::full([], 1.0f32).unwrap()));
    let (mut grads, mut sgd) = (Grads::new(&params)?, Sgd::new(&params, 1.0)?);
    let pass = AssertUnwindSafe(|| {
        let scope = scope();
        let tape = Tape::train(&scope);
        let early = Faulty(|_, _| panic!("planted")).apply([&tape.param(&params[0])])?;
        (early * tape.param(&params[1])).backward(&mut grads)
    });
    assert!(catch_unwind(pass).is_err());
    assert!(grads.get(&params[1]).is_none());
    assert_fails(
        sgd.step(&mut params, &mut grads),
        ErrorKind::Gradient,
        &["none"],
    );
    Ok(())
}

#[test]
fn a_rule_cannot_change_the_shape_of_a_gradient() -> Result<()> {
    let param = Param::new(Array::full([3], 1.0f32)?);
    let (mut grads, scope) = (Grads::new(&param)?, scope());
    let x = Tape::train(&scope).param(&param);
    let replace = Faulty(|dy, pass| {
        pass.give_in_place(0, &dy, |sum| Array::ones([5]).map(|other| *sum = other))
    });
    let outcome = replace.apply([&x])?.sum()?.backward(&mut grads);
    assert_fails(outcome, ErrorKind::Shape, &["[3]", "[5]"]);
    x.sum()?.backward(&mut grads)?;
    assert_eq!(grads.get(&param).unwrap().to_vec()?, [1.0; 3]);
    Ok(())
}

#[test]
fn a_rule_cannot_read_more_than_was_saved() -> Result<()> {
    let scope = scope();
    let x = Tape::eval(&scope).watch(&Array::ones([])?);
    let greedy = Faulty(|_, pass| pass.saved::<f32>().map(drop)).apply([&x])?;
    assert_fails(greedy.gradients([&x]), ErrorKind::Gradient, &["saved"]);
    Ok(())
}
