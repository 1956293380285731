//! Recomputation changes the memory and nothing else.

use ndspace::prelude::*;

struct Residual {
    branch: Sequential,
}
module!(Residual { branch });

impl Layer for Residual {
    fn forward<'s>(&'s self, x: &Var<'s>) -> Result<Var<'s>> {
        self.branch.forward(x)?.add(x)
    }
}

type Bits = Vec<(String, Vec<u32>)>;
type Wrap = fn(Sequential, Residual) -> Sequential;

/// Every named parameter and state after three steps, as bits, and the most memory alive at once.
fn train(wrap: Wrap) -> Result<(Bits, usize)> {
    let init = &mut Init::new(0, &Device::cpu());
    let mut model = Sequential::new();
    for _ in 0..12 {
        let block = Sequential::new()
            .then(Linear::new(8, 32, init)?)
            .then(BatchNorm::new(32, init)?)
            .then(Gelu)
            .then(Dropout::new(0.25))
            .then(Linear::new(32, 8, init)?);
        model = wrap(model, Residual { branch: block }).then(Dropout::new(0.1));
    }
    let (mut grads, mut sgd) = (Grads::new(&model)?, Sgd::new(&model, 0.01)?);
    let (workspace, x) = (
        Workspace::new(&Config::learning())?,
        Array::randn([64, 8], &mut Rng::seed(0))?,
    );
    for _ in 0..3 {
        workspace.scoped(|scope| {
            model
                .forward(&Tape::train(scope).input(&x))?
                .mse(&x)?
                .backward(&mut grads)
        })?;
        sgd.step(&mut model, &mut grads)?;
    }
    let mut arrays = Vec::new();
    let mut note = |name: Name, value: &Array| {
        arrays.push((
            name.to_string(),
            value.iter().unwrap().map(f32::to_bits).collect(),
        ))
    };
    model.visit(Name::ROOT, &mut |name, param| note(name, param.value()));
    model.visit_state(Name::ROOT, &mut |name, state| note(name, &state.value()));
    Ok((arrays, workspace.stats().peak_live_bytes))
}

#[test]
fn training_is_the_same_bit_for_bit_in_a_quarter_of_the_memory() -> Result<()> {
    let (want, plain) = train(|model, block| model.then(block))?;
    let once: Wrap = |model, block| model.then(Recompute(block));
    for wrap in [once, |model, block| model.then(Recompute(Recompute(block)))] {
        let (got, peak) = train(wrap)?;
        assert!(got == want);
        assert!(peak * 4 < plain, "{peak} against {plain}");
    }
    Ok(())
}

#[test]
fn a_watched_input_gets_its_gradient_in_evaluation() -> Result<()> {
    let (layer, scope) = (Recompute(Tanh), crate::scope());
    let x = Tape::eval(&scope).watch(&Array::<f32>::zeros([2])?);
    let [dx] = layer.forward(&x)?.sum()?.gradients([&x])?;
    assert_eq!(dx.to_vec()?, [1.0; 2]);
    Ok(())
}
