//! Low-rank adapters.

use std::collections::BTreeMap;

use ndspace::{
    checkpoint::{Progress, load_model, save_model},
    files::Safetensors,
    nn::Adapters,
};

use super::{halves::assert_near, *};

struct Net {
    first: Linear,
    second: Linear,
}
module!(Net { first, second });

impl Layer for Net {
    fn forward<'s>(&'s self, x: &Var<'s>) -> Result<Var<'s>> {
        self.first.forward(x)?.into_tanh()?.through(&self.second)
    }
}

impl Net {
    fn new(dtype: DType) -> Result<Self> {
        let init = &mut Init::new(0, &Device::cpu());
        let mut net = Self {
            first: Linear::new(12, 20, init)?,
            second: Linear::new_transposed(20, 6, init)?,
        };
        net.first.weight.freeze_as(dtype)?;
        net.second.weight.freeze_as(dtype)?;
        Ok(net)
    }

    fn adapted(mut self, seed: u64) -> Result<Self> {
        let init = &mut Init::new(seed, &Device::cpu());
        self.first.add_lora(3, 6.0, init)?;
        self.second.add_lora(2, 1.0, init)?;
        Ok(self)
    }

    fn output(&self) -> Result<Array<'static>> {
        let (scope, [x, _]) = (scope(), data()?);
        let y = self.forward(&Tape::eval(&scope).input(&x))?;
        y.value().detach()
    }

    /// The loss of each step.
    fn train(&mut self, config: &Config) -> Result<(Vec<f32>, Stats)> {
        let (mut grads, mut adam) = (Grads::new(self)?, Adam::new(self, 0.03)?);
        let (workspace, [x, y]) = (Workspace::new(config)?, data()?);
        let step = |_| {
            let loss = workspace.scoped(|scope| {
                let loss = Tape::train(scope).input(&x).through(self)?.mse(&y)?;
                let value = loss.item()?;
                loss.backward(&mut grads).map(|()| value)
            })?;
            adam.step(self, &mut grads).map(|()| loss)
        };
        Ok(((0..30).map(step).collect::<Result<_>>()?, workspace.stats()))
    }
}

fn data() -> Result<[Array<'static>; 2]> {
    let x = Array::randn([64, 12], &mut Rng::seed(5))?;
    let y = x.slice(1, ..1)?.broadcast_to([64, 6])?.copy()?;
    Ok([x, y])
}

fn values(model: &impl Module) -> BTreeMap<String, Array<'static>> {
    let mut values = BTreeMap::new();
    model.visit(Name::ROOT, &mut |name, param| {
        values.insert(name.to_string(), param.clone().value().detach().unwrap());
    });
    values
}

#[test]
fn only_the_adapters_train_and_they_merge_into_the_weights() -> Result<()> {
    for dtype in [DType::F32, DType::BF16] {
        let (base, mut net) = (Net::new(dtype)?, Net::new(dtype)?.adapted(1)?);
        assert_eq!(net.output()?, base.output()?);
        let (losses, _) = net.train(&Config::learning())?;
        assert!(losses[29] < 0.2 * losses[0], "{losses:?}");
        let (before, after, output) = (values(&base), values(&net), net.output()?);
        assert!(before.iter().all(|(name, value)| after[name] == *value));

        net.first.merge_lora()?;
        net.second.merge_lora()?;
        let merged = values(&net);
        assert!(merged.keys().eq(before.keys()));
        assert_eq!(net.first.weight.dtype(), dtype);
        let tolerance = if dtype == DType::F32 { 1e-5 } else { 3e-2 };
        let product = after["first.lora_B.weight"].matmul(&after["first.lora_A.weight"])?;
        let want = product * 2.0 + &before["first.weight"];
        assert_near(&merged["first.weight"], &want, tolerance);
        assert_near(&net.output()?, &output, tolerance);
    }
    Ok(())
}

#[test]
fn adapters_are_saved_and_loaded_alone() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = &folder.path().join("adapters.safetensors");
    let mut net = Net::new(DType::F16)?.adapted(1)?;
    net.train(&Config::learning())?;
    save_model(file, &Adapters::of(&mut net)?)?;
    let mut saved = Safetensors::open(file)?;
    assert_eq!(saved.names().count(), 4);
    for (name, shape) in [("first.lora_A", [3, 12]), ("second.lora_B", [6, 2])] {
        let array: Array = saved.read(&format!("{name}.weight"), &Device::cpu())?;
        assert_eq!(array.shape(), shape);
    }
    let mut other = Net::new(DType::F16)?.adapted(2)?;
    load_model(file, &mut Adapters::of(&mut other)?)?;
    assert_eq!(other.output()?, net.output()?);
    Ok(())
}

#[test]
fn a_checkpoint_of_the_adapters_alone_resumes_with_the_same_bits() -> Result<()> {
    let (folder, [x, y]) = (tempfile::tempdir()?, data()?);
    let train_to = |end: u64, name: &str| {
        let (file, mut net) = (folder.path().join(name), Net::new(DType::F16)?.adapted(1)?);
        let mut adapters = Adapters::of(&mut net)?;
        let mut adam = Adam::new(&adapters, 0.03)?;
        for _ in Checkpoint::resume(&file, &mut adapters, &mut adam)?.unwrap_or(0)..end {
            adam.backward_step(&mut adapters, &scope(), |net, scope| {
                net.forward(&Tape::train(scope).input(&x))?.mse(&y)
            })?;
        }
        Checkpoint::save(&file, &adapters, &adam, Progress::at(end))?;
        assert!(
            Safetensors::open(&file)?
                .names()
                .all(|name| name.contains("lora_"))
        );
        net.output()
    };
    let halfway = train_to(2, "resumed")?;
    let resumed = train_to(4, "resumed")?;
    assert_ne!(resumed, halfway);
    assert_eq!(resumed, train_to(4, "unbroken")?);
    Ok(())
}

#[test]
fn a_budget_changes_no_bit_of_the_gradients() -> Result<()> {
    let init = &mut Init::new(0, &Device::cpu());
    let mut model = Sequential::new();
    for _ in 0..12 {
        let mut layer = Linear::new(32, 32, init)?;
        layer.weight.freeze_as(DType::BF16)?;
        layer.add_lora(2, 2.0, init)?;
        model = model.then(layer).then(Gelu);
    }
    let x = Array::randn([512, 32], &mut Rng::seed(0))?;
    let run = |config: Config| {
        let (mut grads, workspace) = (Grads::new(&model)?, Workspace::new(&config)?);
        workspace.scoped(|scope| {
            let y = Tape::train(scope).input(&x).through(&model)?;
            y.mse(&x)?.backward(&mut grads)
        })?;
        let mut all = Vec::new();
        model.visit(Name::ROOT, &mut |_, param| {
            all.extend(grads.get(param).map(|grad| grad.to_vec().unwrap()));
        });
        Result::<_>::Ok((all, workspace.stats().recomputed_bytes))
    };
    let (free, _) = run(Config::learning())?;
    let (bounded, recomputed) = run(Config::learning().budget(800 << 10))?;
    assert!(recomputed > 0 && free.len() == 24 && free == bounded);
    Ok(())
}

#[test]
fn bad_settings_change_nothing() -> Result<()> {
    let init = &mut Init::new(0, &Device::cpu());
    let mut layer = Linear::new(4, 4, init)?;
    assert_fails(layer.add_lora(0, 1.0, init), ErrorKind::Argument, &["rank"]);
    assert_fails(
        layer.add_lora(1, f64::NAN, init),
        ErrorKind::Argument,
        &["NaN"],
    );
    let blank = layer.add_lora(1, 1.0, &mut Init::blank(&Device::cpu()));
    assert_fails(blank, ErrorKind::Argument, &["blank", "`Init::new`"]);
    assert_fails(Adapters::of(&mut layer), ErrorKind::Argument, &["add_lora"]);
    assert!(layer.weight.is_trainable());
    layer.add_lora(1, 1.0, init)?;
    assert_fails(
        layer.add_lora(2, 1.0, init),
        ErrorKind::Argument,
        &["merge_lora"],
    );
    assert_eq!(layer.param_count(), 28);
    Ok(())
}
