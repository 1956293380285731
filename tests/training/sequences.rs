//! The layers of sequence models.

use ndspace::{Mask, prelude::*};

use crate::{assert_fails, gradients::check, scope};

#[test]
fn gradients() {
    check(&[&[2, 3, 4], &[2, 5, 4], &[2, 5, 2]], |x| {
        x[0].attention(&x[1], &x[2], Mask::Causal)
    });
    check(&[&[3, 4], &[0, 4], &[0, 2]], |x| {
        x[0].attention(&x[1], &x[2], Mask::None)
    });
    check(&[&[2, 3, 4], &[4], &[4]], |x| {
        x[0].layer_norm(&x[1], &x[2], 1e-5)
    });
    check(&[&[4, 5]], |x| x[0].t().dropout(0.4));
    check(&[&[6]], |x| {
        Ok(2.0 * (1.0 - x[0].pow(3.0)?) + 1.0 / (3.0 + x[0].clamp(-0.5, 0.5)?))
    });
}

pub type Way<M, const N: usize> = for<'s> fn(&'s M, [&Var<'s, f64>; N]) -> Result<Var<'s, f64>>;

/// Checks that two ways to compute something give the same values, and the same gradients to the
/// parameters of `layer` and to random inputs of these shapes.
#[track_caller]
pub fn assert_agree<M: Module<f64>, const N: usize>(
    layer: &M,
    shapes: [&[usize]; N],
    ways: [Way<M, N>; 2],
) -> Result<()> {
    let [first, second] = ways.map(|way| {
        let (scope, rng, mut grads) = (scope(), &mut Rng::seed(3), Grads::new(layer)?);
        let tape = Tape::train(&scope);
        let inputs = shapes.map(|shape| tape.watch(&Array::randn(shape, rng).unwrap()));
        let y = way(layer, inputs.each_ref())?;
        let loss = y.mul(Array::randn(y.shape(), rng)?)?.sum()?;
        let mut all = y.value().to_vec()?;
        for grad in loss.backward_with(&mut grads, inputs.each_ref())? {
            all.extend(grad.to_vec()?);
        }
        layer.visit(Name::ROOT, &mut |_, param| {
            all.extend(grads.get(param).unwrap().to_vec().unwrap())
        });
        Result::<_>::Ok(all)
    });
    let (first, second) = (first?, second?);
    assert_eq!(first.len(), second.len());
    for (i, (a, b)) in first.into_iter().zip(second).enumerate() {
        assert!((a - b).abs() < 1e-11, "element {i}: {a} against {b}");
    }
    Ok(())
}

#[test]
fn an_unrolled_lstm_equals_its_steps() -> Result<()> {
    let cell = LstmCell::<f64>::new(4, 5, &mut Init::new(0, &Device::cpu()).cast())?;
    for steps in [0, 1, 6] {
        assert_agree(
            &cell,
            [&[steps, 3, 4], &[3, 5], &[3, 5]],
            [
                |cell, [x, h, c]| {
                    let (hs, c) = cell.unroll(x, h, c)?;
                    Var::concat(0, &[hs, c.insert_axis(0)?])
                },
                |cell, [x, h, c]| {
                    let (mut h, mut c, mut all) = (h.clone(), c.clone(), Vec::new());
                    // It gives the parameters a gradient even if there is no step.
                    let unused = cell.forward(&h.slice(1, ..4)?, &h, &c)?.0 * 0.0;
                    for step in 0..x.shape()[0] {
                        (h, c) = cell.forward(&x.index(0, step)?, &h, &c)?;
                        all.push(h.clone());
                    }
                    all.push(c + unused);
                    Var::stack(0, &all)
                },
            ],
        )?;
    }
    Ok(())
}

#[test]
fn the_attention_layer_equals_its_parts() -> Result<()> {
    let layer =
        MultiHeadAttention::<f64>::new(6, 2, &mut Init::new(0, &Device::cpu()).cast())?.causal();
    for shape in [[3, 37, 6], [1, 1, 6], [2, 0, 6]] {
        assert_agree(
            &layer,
            [&shape],
            [
                |layer, [x]| layer.forward(x),
                |layer, [x]| {
                    let [weight, bias] =
                        [&layer.in_proj_weight, &layer.in_proj_bias].map(|p| x.tape().param(p));
                    let stacked = x.linear(&weight, Some(&bias))?.reshape([
                        x.shape()[0],
                        x.shape()[1],
                        3,
                        2,
                        3,
                    ])?;
                    let heads = |which| stacked.index(2, which)?.swap_axes(1, 2);
                    let mixed = heads(0)?.attention(&heads(1)?, &heads(2)?, Mask::Causal)?;
                    layer
                        .out_proj
                        .forward(&mixed.swap_axes(1, 2)?.reshape(x.shape())?)
                },
            ],
        )?;
    }
    Ok(())
}

#[test]
fn dropout_follows_the_seed_and_the_mode() -> Result<()> {
    let (ones, scope) = (Array::<f32>::ones([200])?, scope());
    let masks = |tape: Tape| {
        [0, 1].map(|_| {
            tape.input(&ones)
                .dropout(0.5)
                .unwrap()
                .value()
                .to_vec()
                .unwrap()
        })
    };
    let [first, second] = masks(Tape::train(&scope).seed(7));
    assert_ne!(first, second);
    assert_ne!(first, masks(Tape::train(&scope).seed(8))[0]);
    assert_eq!([first, second], masks(Tape::train(&scope).seed(7)));
    assert_eq!(masks(Tape::eval(&scope))[0], [1.0; 200]);
    let workspace = Workspace::new(&Config::learning())?;
    let [a, b] = [0, 1].map(|_| masks(Tape::train(&workspace.enter())));
    assert_ne!(a, b, "without a seed, each cycle still draws anew");
    Ok(())
}

#[test]
fn attention_never_holds_all_its_scores() -> Result<()> {
    const POSITIONS: usize = 1024;
    let scope = scope();
    let x = Tape::train(&scope).watch(&Array::<f32>::ones_in([POSITIONS, 4], &scope)?);
    x.attention(&x, &x, Mask::Causal)?.sum()?.gradients([&x])?;
    assert!(scope.workspace().stats().peak_live_bytes < POSITIONS * POSITIONS * 4 / 6);
    Ok(())
}

#[test]
fn bad_input_names_the_op_and_the_numbers() -> Result<()> {
    let init = &mut Init::new(0, &Device::cpu());
    let (embedding, cell, norm) = (
        Embedding::new(5, 4, init)?,
        LstmCell::new(4, 3, init)?,
        LayerNorm::new(3, init)?,
    );
    let scope = scope();
    let tape = Tape::train(&scope);
    let ones = |shape: &[usize]| tape.input(&Array::ones(shape).unwrap());
    let x = ones(&[2, 4]);
    assert_fails(
        embedding.forward(tape, &Array::full([2], 5)?),
        ErrorKind::Index,
        &["index 5", "length 5"],
    );
    assert_fails(
        cell.forward(&x, &ones(&[1, 3]), &ones(&[1, 3])),
        ErrorKind::Shape,
        &["lstm", "[2, 4]", "[1, 3]"],
    );
    assert_fails(
        cell.unroll(&ones(&[5, 2, 4]), &ones(&[2, 7]), &ones(&[2, 7])),
        ErrorKind::Shape,
        &["lstm", "[2, 7]", "[rows, 3]"],
    );
    assert_fails(
        norm.forward(&x),
        ErrorKind::Shape,
        &["layer_norm", "[3]", "[2, 4]"],
    );
    assert_fails(x.dropout(1.5), ErrorKind::Argument, &["dropout", "1.5"]);
    assert_fails(
        MultiHeadAttention::new(10, 4, init),
        ErrorKind::Argument,
        &["10", "4 heads"],
    );
    assert_fails(
        x.attention(&ones(&[2, 3]), &x, Mask::None),
        ErrorKind::Shape,
        &["attention", "[2, 4]", "[2, 3]"],
    );
    assert_fails(
        ones(&[3, 4]).attention(&x, &x, Mask::Causal),
        ErrorKind::Shape,
        &["3 queries", "2 keys"],
    );
    Ok(())
}

#[test]
fn unrolling_matches_a_loop_across_stretches_and_an_empty_batch_takes_no_steps() -> Result<()> {
    let (init, scope) = (
        &mut Init::new(0, &Device::cpu()).cast::<f64>(),
        crate::scope(),
    );
    let (cell, tape) = (LstmCell::new(2, 3, init)?, Tape::train(&scope));
    let x = tape.watch(&Array::randn([150, 2, 2], &mut Rng::seed(0))?);
    let zeros = tape.input(&Array::zeros([2, 3])?);
    let (mut h, mut c, mut states) = (zeros.clone(), zeros.clone(), Vec::new());
    for step in 0..150 {
        (h, c) = cell.forward(&x.index(0, step)?, &h, &c)?;
        states.push(h.clone());
    }
    let mut results = Vec::new();
    for (states, c) in [
        (Var::stack(0, &states)?, c),
        cell.unroll(&x, &zeros, &zeros)?,
    ] {
        let (mut grads, loss) = (Grads::new(&cell)?, states.square()?.sum()? + c.sum()?);
        let [dx] = loss.backward_with(&mut grads, [&x])?;
        results.push([dx.detach()?, grads.get(&cell.weight_hh).unwrap().detach()?]);
    }
    for (looped, unrolled) in results[0].iter().zip(&results[1]) {
        assert!((looped - unrolled).abs()?.max()? < 1e-10);
    }

    let (x, none) = (
        tape.input(&Array::zeros([1 << 40, 0, 2])?),
        tape.input(&Array::zeros([0, 3])?),
    );
    let (states, _) = cell.unroll(&x, &none, &none)?;
    states.sum()?.backward(&mut Grads::new(&cell)?)
}
