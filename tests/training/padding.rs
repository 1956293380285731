//! Attention with a padding mask and grouped keys. `tests/reference` has PyTorch's values.

use ndspace::prelude::*;

use crate::{assert_fails, scope, sequences::assert_agree};

#[test]
fn grouped_keys_equal_repeated_ones() -> Result<()> {
    assert_agree(
        &Param::new(Array::ones([5])?),
        [&[2, 6, 35, 3], &[2, 2, 40, 3], &[2, 2, 40, 5]],
        [
            |gain, [q, k, v]| q.attention(k, v, Mask::Causal)?.mul(q.tape().param(gain)),
            |gain, [q, k, v]| {
                let heads = Array::from_slice([6], &[0, 0, 0, 1, 1, 1])?;
                q.attention(&k.take(1, &heads)?, &v.take(1, &heads)?, Mask::Causal)?
                    .mul(q.tape().param(gain))
            },
        ],
    )
}

#[test]
fn a_padded_sequence_gives_what_it_does_alone() -> Result<()> {
    const SPANS: [std::ops::Range<usize>; 3] = [0..70, 0..9, 37..70];
    let layer = MultiHeadAttention::<f64>::new(6, 2, &mut Init::new(0, &Device::cpu()).cast())?;
    for layer in [layer.clone(), layer.causal()] {
        assert_agree(
            &layer,
            [&[3, 70, 6]],
            [
                |layer, [x]| {
                    let keep = Array::from_fn([3, 70], |at| SPANS[at / 70].contains(&(at % 70)))?;
                    let y = layer.forward_padded(x, &keep)?;
                    let real = |n: usize| y.index(0, n)?.slice(0, SPANS[n].clone());
                    Var::concat(0, &[real(0)?, real(1)?, real(2)?])
                },
                |layer, [x]| {
                    let alone =
                        |n: usize| x.index(0, n)?.slice(0, SPANS[n].clone())?.through(layer);
                    Var::concat(0, &[alone(0)?, alone(1)?, alone(2)?])
                },
            ],
        )?;
    }
    Ok(())
}

#[test]
fn a_query_that_sees_no_key_gives_zeros_and_no_gradient() -> Result<()> {
    let (scope, rng) = (scope(), &mut Rng::seed(0));
    for (mask, padding) in [(Mask::None, 70), (Mask::Causal, 70), (Mask::Causal, 37)] {
        let x = Tape::eval(&scope).watch(&Array::<f32>::randn([70, 4], rng)?);
        let y = x.padded_attention(&x, &x, mask, &Array::from_fn([70], |at| at >= padding)?)?;
        let [dx] = y.sum()?.gradients([&x])?;
        for result in [y.value(), &dx] {
            let values = result.to_vec()?;
            let (blind, others) = values.split_at(4 * padding);
            assert!(blind.iter().all(|&value| value == 0.0), "{blind:?}");
            assert!(others.iter().all(|value| value.is_normal()), "{others:?}");
        }
    }
    Ok(())
}

#[test]
fn neither_a_mask_nor_a_group_makes_a_step_hold_the_scores() -> Result<()> {
    const POSITIONS: usize = 1024;
    let (x, keep) = (
        Array::<f32>::ones([1, 2, POSITIONS, 2])?,
        Array::from_fn([1, POSITIONS], |at| at < 900)?,
    );
    let workspace = Workspace::new(&Config::learning())?;
    workspace.scoped(|scope| {
        let q = Tape::eval(scope).watch(&x);
        let shared = q.slice(1, ..1)?;
        let y = q.padded_attention(&shared, &shared, Mask::None, &keep)?;
        y.sum()?.gradients([&q]).map(drop)
    })?;
    let one_head = 4 * POSITIONS * POSITIONS;
    assert!(workspace.stats().peak_live_bytes < one_head / 4);
    Ok(())
}

#[test]
fn heads_and_masks_that_do_not_fit_are_named() -> Result<()> {
    let (q, scope) = (Array::<f32>::ones([2, 6, 3, 4])?, scope());
    for heads in [0, 4, 12] {
        let k = Array::ones([2, heads, 5, 4])?;
        assert_fails(
            q.attention(&k, &k, Mask::None),
            ErrorKind::Shape,
            &["[2, 6, 3, 4]", "divisor"],
        );
    }
    let k = Array::ones([2, 6, 5, 4])?;
    for shape in [&[2, 3][..], &[6, 5], &[2, 6, 3, 5], &[]] {
        let y = q.padded_attention(&k, &k, Mask::None, &Array::ones(shape)?);
        assert_fails(
            y,
            ErrorKind::Shape,
            &[&format!("mask of shape {shape:?}"), "one of 5"],
        );
    }
    let layer = MultiHeadAttention::new(4, 2, &mut Init::new(0, &Device::cpu()))?;
    let y = layer.forward_padded(&Tape::eval(&scope).input(&q), &Array::ones([6, 2, 3])?);
    assert_fails(y, ErrorKind::Shape, &["[6, 2, 3]", "[2, 6, 3, 4]"]);
    Ok(())
}
