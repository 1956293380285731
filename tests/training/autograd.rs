//! What the graph holds and frees, and how it fails.

use ndspace::prelude::*;

use crate::{assert_fails, scope};

fn linear() -> Linear {
    Linear::new(3, 2, &mut Init::new(0, &Device::cpu())).unwrap()
}

#[test]
fn a_pass_that_would_train_nothing_is_an_error() -> Result<()> {
    let (mut model, x) = (linear(), Array::ones([4, 3])?);
    let (mut grads, scope) = (Grads::new(&model)?, scope());
    let loss = model.forward(&Tape::eval(&scope).input(&x))?.sum()?;
    assert_fails(
        loss.backward(&mut grads),
        ErrorKind::Gradient,
        &["no parameter", "Tape::train"],
    );
    model.freeze();
    let loss = model.forward(&Tape::train(&scope).input(&x))?.sum()?;
    assert_fails(loss.backward(&mut grads), ErrorKind::Gradient, &["frozen"]);
    Ok(())
}

#[test]
fn bad_input_names_the_numbers_and_the_scope_goes_on() -> Result<()> {
    let (model, scope) = (linear(), scope());
    let (tape, mut grads) = (Tape::train(&scope), Grads::new(&model)?);
    assert_fails(
        model.forward(&tape.input(&Array::ones([4, 5])?)),
        ErrorKind::Shape,
        &["[4, 5]", "[2, 3]"],
    );
    let y = model.forward(&tape.input(&Array::ones([2, 3])?))?;
    assert_fails(
        y.cross_entropy(&Array::from_slice([2], &[1, 7])?),
        ErrorKind::Index,
        &["label 7", "row 1", "2 classes"],
    );
    assert_fails(
        y.cross_entropy(&Array::zeros([3])?),
        ErrorKind::Shape,
        &["[2, 2]", "[3]"],
    );
    assert_fails(
        y.mse(&Array::zeros([2])?),
        ErrorKind::Shape,
        &["[2, 2]", "[2]"],
    );
    assert_fails(
        y.clone().backward(&mut grads),
        ErrorKind::Gradient,
        &["[2, 2]"],
    );
    y.sum()?.backward(&mut grads)?;
    assert_eq!(grads.get(&model.weight).unwrap().to_vec()?, [2.0; 6]);
    assert_fails(
        y.sum()?.backward(&mut grads),
        ErrorKind::Gradient,
        &["freed"],
    );
    Ok(())
}

#[test]
fn a_clone_of_a_model_has_its_own_gradients() -> Result<()> {
    let (model, scope) = (linear(), scope());
    let mut grads = Grads::new(&model.clone())?;
    let loss = model
        .forward(&Tape::train(&scope).input(&Array::ones([3])?))?
        .sum()?;
    assert_fails(
        loss.backward(&mut grads),
        ErrorKind::Gradient,
        &["Grads::new"],
    );
    Ok(())
}

#[test]
fn backward_frees_the_graph_under_values_that_are_kept() -> Result<()> {
    let weight = Param::new(Array::full([1000], 0.5f32)?);
    let (mut grads, scope) = (Grads::new(&weight)?, scope());
    let mut x = Tape::train(&scope).param(&weight);
    for _ in 0..10 {
        x = x.tanh()?;
    }
    assert!(scope.workspace().stats().live_bytes >= 10 * 4000);
    x.sum()?.backward(&mut grads)?;
    assert_eq!(scope.workspace().stats().live_bytes, 4032);
    Ok(())
}

#[test]
fn a_long_graph_drops_and_differentiates_without_recursion() -> Result<()> {
    let weight = Param::new(Array::full([], 1.0f32)?);
    let (mut grads, scope) = (Grads::new(&weight)?, scope());
    let chain = || (0..50_000).fold(Tape::train(&scope).param(&weight), |x, _| x + 1.0);
    drop(chain());
    chain().backward(&mut grads)?;
    assert_eq!(grads.get(&weight).unwrap().item()?, 1.0);
    Ok(())
}

#[test]
fn a_graph_may_span_nested_scopes() -> Result<()> {
    let weight = Param::new(Array::full([2], 3.0f32)?);
    let (mut grads, outer) = (Grads::new(&weight)?, scope());
    let kept = Tape::train(&outer).param(&weight).square()?;
    for differentiate in [false, true] {
        let inner = scope();
        let loss = (&kept * Tape::train(&inner).input(&Array::full_in([2], 2.0, &inner)?)).sum()?;
        if differentiate {
            loss.backward(&mut grads)?;
        }
    }
    assert_eq!(grads.get(&weight).unwrap().to_vec()?, [12.0; 2]);
    Ok(())
}

#[test]
fn a_pass_that_runs_out_of_memory_leaves_no_partial_gradient() -> Result<()> {
    let params = [
        Param::new(Array::full([256], 1.0f32)?),
        Param::new(Array::full([], 2.0)?),
    ];
    let mut grads = Grads::new(&params)?;
    let workspace = Workspace::new(&Config::strict(1024).spill(Spill::Fail))?;
    let result = workspace.scoped(|scope| {
        let tape = Tape::train(scope);
        // The sum fits, but the gradient of the maximum needs an array of the parameter's size.
        (tape.param(&params[0]).max_axis(0)? + tape.param(&params[1])).backward(&mut grads)
    });
    assert_fails(result, ErrorKind::WorkspaceFull, &["1024"]);
    assert!(grads.get(&params[1]).is_none());
    Ok(())
}

#[test]
fn inputs_have_gradients_when_watched() -> Result<()> {
    let (model, scope) = (linear(), scope());
    let want = model.weight.value().sum_axis(0)?.to_vec()?;
    let x = Tape::eval(&scope).watch(&Array::ones([3])?);
    let unused = x.tape().watch(&Array::ones([2])?);
    let [dx, zero] = model.forward(&x)?.sum()?.gradients([&x, &unused])?;
    assert_eq!((dx.to_vec()?, zero.to_vec()?), (want.clone(), vec![0.0; 2]));

    let mut grads = Grads::new(&model)?;
    let x = Tape::train(&scope).watch(&Array::ones([3])?);
    let [dx] = model.forward(&x)?.sum()?.backward_with(&mut grads, [&x])?;
    assert_eq!(dx.to_vec()?, want);
    assert!(grads.get(&model.weight).is_some());
    let constant = x.stop_gradient();
    assert_fails(
        x.sum()?.gradients([&constant]),
        ErrorKind::Gradient,
        &["Tape::watch"],
    );
    Ok(())
}

#[test]
fn parameters_are_named_as_in_pytorch() {
    let model = Sequential::new()
        .then(linear())
        .then(Relu)
        .then(linear().without_bias());
    let mut names = Vec::new();
    model.visit(Name::ROOT, &mut |name, _| names.push(name.to_string()));
    assert_eq!(names, ["0.weight", "0.bias", "2.weight"]);
}

#[test]
fn any_number_of_passes_can_start_from_a_watched_input() -> Result<()> {
    let scope = scope();
    let x = Tape::eval(&scope).watch(&Array::full([], 3.0f32)?);
    for (power, slope) in [(2.0, 6.0), (3.0, 27.0), (1.0, 1.0)] {
        let [dx] = x.pow(power)?.gradients([&x])?;
        assert_eq!(dx.item()?, slope);
    }
    assert_eq!(x.clone().gradients([&x])?[0].item()?, 1.0);
    Ok(())
}

#[test]
fn gradients_meet_in_the_right_node_in_any_order_of_use() -> Result<()> {
    let (scope, rng) = (scope(), &mut Rng::seed(0));
    let x = Tape::eval(&scope).watch(&Array::full([], 1.0f64)?);
    // Each value is a whole multiple of `x`, which is then its gradient too.
    let mut terms: Vec<_> = (0..3000).map(|i| &x * f64::from(i % 7)).collect();
    for _ in 0..3000 {
        let earlier = &terms[rng.below(terms.len())] - &terms[rng.below(3000)];
        terms.push(earlier);
    }
    rng.shuffle(&mut terms);
    let total = terms.into_iter().reduce(|sum, term| sum + term).unwrap();
    let want = total.item()?;
    assert_eq!(total.gradients([&x])?[0].item()?, want);
    Ok(())
}

#[test]
fn an_op_takes_at_most_400_bytes_of_graph() -> Result<()> {
    const OPS: usize = 20_000;
    let ops: [for<'s> fn(&Var<'s>) -> Result<Var<'s>>; 3] =
        [|x| x.tanh(), |x| x.mul(x), |x| x.matmul(x)];
    // The count includes each array's header and its entry in the placer, which are not graph. Those
    // are 80 bytes.
    for (op, most) in ops.into_iter().zip([320, 480, 480]) {
        let scope = Workspace::new(&Config::strict(4 << 20))?.enter();
        let x = Tape::eval(&scope).watch(&Array::zeros([2, 2])?);
        let _y = (0..OPS).try_fold(x, |x, _| op(&x))?;
        let each = scope.workspace().stats().bookkeeping_bytes / OPS;
        assert!((100..=most).contains(&each), "{each} bytes");
    }
    Ok(())
}
