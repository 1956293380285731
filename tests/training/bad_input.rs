//! Layers, optimisers and the loader refuse what they cannot use, and name it.

use ndspace::{ErrorKind::*, nn::Rotary, prelude::*};

use crate::{assert_fails, scope};

#[test]
fn ops_on_variables_check_their_shapes() -> Result<()> {
    let scope = scope();
    let ones = |shape: &[usize]| Tape::eval(&scope).input(&Array::<f32>::ones(shape).unwrap());
    let (x, weight) = (ones(&[2, 3]), ones(&[4, 3]));
    assert_fails(x.linear(&ones(&[3]), None), Shape, &["weight", "[3]"]);
    let biased = x.linear(&weight, Some(&ones(&[3])));
    assert_fails(biased, Shape, &["bias", "[3]", "4 outputs"]);
    assert_fails(x.chunks::<2>(1), Shape, &["[2, 3]", "2 equal parts"]);
    assert_fails(Var::stack(0, &[&x][..0]), Argument, &["stack", "no arrays"]);
    Ok(())
}

#[test]
fn layers_check_their_settings_and_inputs() -> Result<()> {
    let init = &mut Init::new(0, &ndspace::Device::cpu());
    assert_fails(Rotary::new(5, 8, 1e4, init), Argument, &["is 5", "even"]);
    assert_fails(Rotary::new(4, 8, 0.0, init), Argument, &["base 0"]);
    let mut vector = Linear::from_params(Param::new(Array::ones([4])?), None);
    assert_fails(vector.add_lora(2, 2.0, init), Shape, &["add_lora", "[4]"]);

    let (attention, scope) = (MultiHeadAttention::new(4, 2, init)?, scope());
    let input = |shape: &[usize]| Tape::eval(&scope).input(&Array::ones(shape).unwrap());
    let flat = attention.forward(&input(&[4]));
    assert_fails(flat, Shape, &["[4]", "positions"]);
    let padded = attention.forward_padded(&input(&[2, 3, 4]), &Array::full([2, 5], true)?);
    assert_fails(padded, Shape, &["[2, 5]"]);
    Ok(())
}

#[test]
fn an_optimiser_keeps_its_state_if_another_does_not_fit() -> Result<()> {
    let params = [(); 2].map(|()| Param::new(Array::<f32>::ones([3]).unwrap()));
    let mut adam = Adam::new(&params, 0.5)?;
    let of_sgd = Sgd::new(&params, 0.1)?.state()?;
    assert_fails(adam.set_state(of_sgd), Argument, &["sgd", "adam"]);
    let shorter = Adam::new(&params[0], 0.1)?.state()?;
    assert_fails(adam.set_state(shorter), Shape, &["for 1", "has 2"]);
    let mut incomplete = Adam::new(&params, 0.1)?.state()?;
    incomplete.settings.remove("eps");
    assert_fails(adam.set_state(incomplete), Argument, &["eps"]);
    assert_eq!(adam.lr(), 0.5);

    for max in [0.0, f32::NAN] {
        assert_fails(Grads::new(&params)?.clip_norm(max), Argument, &["positive"]);
    }
    Ok(())
}

#[test]
fn a_dataset_must_be_contiguous_and_have_countable_rows() -> Result<()> {
    let loader = |data: Array<'static>| Loader::new(data, 2, &ndspace::Device::cpu());
    let transposed = Array::ones([3, 4])?.t();
    assert_fails(loader(transposed), Shape, &["[4, 3]", "`contiguous`"]);
    let endless = Array::ones([1 << 32, 0])?;
    assert_fails(loader(endless), Shape, &["4294967296", "split it"]);
    Ok(())
}
