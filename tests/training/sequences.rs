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
