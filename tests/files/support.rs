//! A small model with every kind of part that a file must hold.

use std::{collections::BTreeMap, path::Path};

use ndspace::{
    AnyArray,
    files::{Safetensors, Stored},
    prelude::*,
};

/// Written by the first release. Never rewrite it: every later one must open it.
pub const VERSION_1: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/files/fixtures/version-1.safetensors"
);

pub struct Net {
    pub hidden: Linear,
    pub out: Linear,
    /// A running mean of the inputs, which is taken off them.
    pub centre: State,
}
module!(Net {
    hidden,
    out,
    centre
});

impl Net {
    pub fn new(seed: u64, device: &Device) -> Result<Self> {
        let init = &mut Init::new(seed, device);
        Ok(Self {
            hidden: Linear::new(3, 8, init)?,
            out: Linear::new(8, 2, init)?,
            centre: State::new(Array::zeros([3])?.to_device(device)?),
        })
    }
}

impl Layer for Net {
    fn forward<'s>(&'s self, x: &Var<'s>) -> Result<Var<'s>> {
        let tape = x.tape();
        let mean = x.value().mean_axis(0)?;
        let centred = x.value() - &self.centre.value();
        self.centre
            .update(|centre| centre.assign(&(mean * 0.1 + &*centre * 0.9)))?;
        let hidden = self.hidden.forward(&tape.input(&centred))?.relu()?;
        self.out.forward(&hidden.dropout(0.1)?)
    }
}

/// Trains with a shuffle, dropout and a schedule, and gives the loss of each epoch.
pub fn train(
    net: &mut Net,
    optimizer: &mut dyn Optimizer,
    epochs: std::ops::Range<u64>,
) -> Result<Vec<f64>> {
    let device = &net.out.weight.value().device();
    let inputs = Array::<f32>::randn([100, 3], &mut Rng::seed(1))?;
    let labels = Array::from_fn([100], |row| u32::from(inputs.get([row, 0]).unwrap() > 0.0))?;
    let mut loader = Loader::new((inputs, labels), 16, device)?.shuffle(9);
    let (mut grads, workspace) = (
        Grads::new(net)?,
        Workspace::new(&Config::learning().on(device))?,
    );
    let schedule = MultiStep::new(0.02, &[1, 3], 0.8);
    let mut losses = Vec::new();
    for epoch in epochs {
        optimizer.set_lr(schedule.at(epoch));
        let mut mean = Mean::default();
        for batch in loader.epoch(epoch) {
            let (x, y) = batch?;
            workspace.scoped(|scope| {
                let tape = Tape::train(scope).seed(optimizer.steps());
                let loss = net.forward(&tape.input(&x))?.cross_entropy(&y)?;
                mean.add(loss.item()?, y.len());
                loss.backward(&mut grads)
            })?;
            optimizer.step(net, &mut grads)?;
        }
        losses.push(mean.get());
    }
    Ok(losses)
}

/// The bits of every parameter and state.
pub fn bits(model: &impl Module) -> Vec<u32> {
    let mut values = Vec::new();
    model.visit(Name::ROOT, &mut |_, param| {
        values.extend(param.value().to_vec().unwrap())
    });
    model.visit_state(Name::ROOT, &mut |_, state| {
        values.extend(state.value().to_vec().unwrap())
    });
    values.into_iter().map(f32::to_bits).collect()
}

pub type Arrays = BTreeMap<String, AnyArray<'static>>;
pub type Metadata = BTreeMap<String, String>;

/// Copies a file of `f32` and `i64` arrays, with changes.
pub fn rewrite(
    from: impl AsRef<Path>,
    to: &Path,
    change: impl FnOnce(&mut Arrays, &mut Metadata),
) -> Result<()> {
    let (mut file, mut arrays, cpu) = (Safetensors::open(from)?, Arrays::new(), &Device::cpu());
    for name in file.names().map(String::from).collect::<Vec<_>>() {
        let array = match file.info(&name)?.stored() {
            Stored::I64 => file.read::<i64>(&name, cpu)?.into(),
            _ => file.read::<f32>(&name, cpu)?.into(),
        };
        arrays.insert(name, array);
    }
    let mut metadata = file.metadata().clone();
    change(&mut arrays, &mut metadata);
    Safetensors::save_with_metadata(to, arrays, &metadata)
}

#[track_caller]
pub fn assert_says<T: std::fmt::Debug>(result: Result<T>, facts: &[&str]) {
    let message = result.unwrap_err().to_string();
    for fact in facts {
        assert!(message.contains(fact), "{fact:?} is not in: {message}");
    }
}
