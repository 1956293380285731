//! Which tape a result belongs to, and which masks a tape draws.

use ndspace::prelude::*;

use crate::scope;

fn mask(tape: Tape<'_>) -> Vec<f32> {
    let ones = tape.input(&Array::ones([256]).unwrap());
    ones.dropout(0.5).unwrap().value().to_vec().unwrap()
}

#[test]
fn a_result_trains_if_any_input_does() -> Result<()> {
    type Binary = for<'s> fn(&Var<'s>, &Var<'s>) -> Result<Var<'s>>;
    let ops: [Binary; 10] = [
        |a, b| Ok(a + b),
        |a, b| Ok(a.clone() * b.clone()),
        |a, b| a.maximum(b),
        |a, b| a.matmul(b),
        |a, b| a.linear(b, None),
        |a, b| a.attention(a, b, Mask::None),
        |a, b| Var::concat(0, &[a, a, b]),
        |a, b| Var::stack(0, &[a, b]),
        |a, b| Var::select(&Array::full([2, 2], true)?, a, b),
        |a, b| a.layer_norm(&a.index(0, 0)?, &b.index(0, 0)?, 1e-5),
    ];
    let head = Linear::new(2, 1, &mut Init::new(0, &Device::cpu()))?;
    let (scope, ones) = (scope(), Array::ones([2, 2])?);
    let fixed = Tape::eval(&scope).input(&ones);
    let trained = Tape::train(&scope).input(&ones);
    for (at, op) in ops.iter().enumerate() {
        assert!(!op(&fixed, &fixed)?.tape().is_training(), "op {at}");
        for y in [op(&fixed, &trained)?, op(&trained, &fixed)?] {
            assert!(y.tape().is_training(), "op {at}");
            head.forward(&y)?.sum()?.backward(&mut Grads::new(&head)?)?;
        }
    }
    Ok(())
}

#[test]
fn an_lstm_trains_if_its_state_does() -> Result<()> {
    let cell = LstmCell::new(2, 2, &mut Init::new(0, &Device::cpu()))?;
    let (scope, ones) = (scope(), Array::ones([1, 2])?);
    let (x, c) = (
        Tape::eval(&scope).input(&ones),
        Tape::train(&scope).input(&ones),
    );
    for (h, _) in [
        cell.forward(&x, &x, &c)?,
        cell.unroll(&x.insert_axis(0)?, &x, &c)?,
    ] {
        let mut grads = Grads::new(&cell)?;
        h.sum()?.backward(&mut grads)?;
        assert!(grads.get(&cell.weight_ih).is_some());
    }
    Ok(())
}

#[test]
fn each_unseeded_tape_has_its_own_masks_and_the_first_follows_the_cycle_count() -> Result<()> {
    let workspace = Workspace::new(&Config::learning())?;
    for cycle in 0..3 {
        let scope = workspace.enter();
        // A pass in evaluation before it does not take the first tape's place.
        let _validation = (cycle == 1).then(|| Tape::eval(&scope));
        let [first, second, third] = [(); 3].map(|()| Tape::train(&scope));
        let masks = [second, first, third, second, first].map(mask);
        for (at, mask) in masks.iter().enumerate() {
            assert!(!masks[..at].contains(mask), "mask {at} of cycle {cycle}");
        }
        assert_eq!(first.rng(), Rng::stream(cycle, 2));
    }
    Ok(())
}

#[test]
fn tapes_with_one_seed_draw_alike_however_they_interleave() {
    let (outer, inner) = (scope(), scope());
    let [a, b] = [(); 2].map(|()| Tape::train(&outer).seed(7));
    let c = Tape::train(&inner).seed(7);
    let order = [
        (a, 0),
        (a, 1),
        (b, 0),
        (c, 0),
        (a, 2),
        (b, 1),
        (c, 1),
        (b, 2),
    ];
    for (tape, draw) in order {
        assert_eq!(tape.rng(), Rng::stream(7, draw));
    }
}

#[test]
fn a_recomputed_layer_draws_again_what_its_own_tape_drew() -> Result<()> {
    /// Also draws from a tape that it starts itself.
    struct Noisy;
    module!(Noisy {});
    impl Layer for Noisy {
        fn forward<'s>(&'s self, x: &Var<'s>) -> Result<Var<'s>> {
            let noise = Tape::train(x.tape().scope()).input(&Array::ones([256])?);
            x.dropout(0.5)?.mul(noise.dropout(0.5)?)
        }
    }
    let (layer, scope) = (Recompute(Noisy), scope());
    let [a, b] = [(); 2].map(|()| Tape::train(&scope).watch(&Array::ones([256]).unwrap()));
    let (from_a, from_b) = (layer.forward(&a)?, layer.forward(&b)?);
    let want = [from_a.value().to_vec()?, from_b.value().to_vec()?];
    assert_ne!(want[0], want[1]);
    let [da, db] = (from_a + from_b).sum()?.gradients([&a, &b])?;
    assert_eq!([da.to_vec()?, db.to_vec()?], want);
    Ok(())
}
