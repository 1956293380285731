//! What a recording says of a process, its layers and its idle arrays.

use ndspace::{ArrayGroup, Process, Recording, prelude::*};

const LEN: usize = 1 << 12;

fn record(config: &Config, mut cycle: impl FnMut(&Scope) -> Result<()>) -> Result<Recording> {
    let workspace = Workspace::new(config)?;
    workspace.scoped(&mut cycle)?;
    workspace.record();
    workspace.scoped(cycle)?;
    workspace.take_recording()
}

fn idle(cycle: impl FnMut(&Scope) -> Result<()>) -> Result<Vec<ArrayGroup>> {
    Ok(record(&Config::planned(), cycle)?.idle_at_peak())
}

fn ops(groups: &[ArrayGroup]) -> Vec<&str> {
    groups.iter().map(|group| group.op).collect()
}

#[test]
fn a_borrowing_chain_is_pointed_at_and_its_consuming_twin_is_not() -> Result<()> {
    // The flat path, and calls.
    for len in [LEN, 1 << 17] {
        let x = Array::full([len], 0.5f32)?;
        let line = line!() + 2;
        let borrowing = record(&Config::planned(), |scope| {
            x.within(scope).exp()?.sqrt()?.softmax(0).map(drop)
        })?;
        let found = borrowing.idle_at_peak();
        assert_eq!(ops(&found), ["exp"]);
        assert_eq!((found[0].line.line(), found[0].bytes), (line, 4 * len));
        assert!(borrowing.to_html().contains(r#"<section id="idle">"#));

        let consuming = record(&Config::planned(), |scope| {
            let root = x.within(scope).into_exp()?.into_sqrt()?;
            root.then(|root| root.softmax(0)).map(drop)
        })?;
        assert_eq!(consuming.idle_at_peak(), []);
        assert!(!consuming.to_html().contains(r#"<section id="idle">"#));
    }
    Ok(())
}

#[test]
fn any_later_use_clears_an_array() -> Result<()> {
    let uses: [fn(&mut Array) -> Result<()>; 6] = [
        |x| x.as_slice().map(drop),
        |x| x.to_vec().map(drop),
        |x| x.sum().map(drop),
        |x| x.slice(0, 1..2)?.item().map(drop),
        |x| x.assign(0.0),
        |x| x.add_scaled(2.0, &Array::ones([LEN])?),
    ];
    let idle_with = |later: fn(&mut Array) -> Result<()>| {
        idle(|scope| {
            let mut early = Array::<f32>::ones_in([LEN], scope)?.exp()?;
            drop(Array::<f32>::ones_in([4 * LEN], scope)?);
            later(&mut early)
        })
    };
    assert_eq!(ops(&idle_with(|_| Ok(()))?), ["exp"]);
    for later in uses {
        assert_eq!(idle_with(later)?, []);
    }
    Ok(())
}

struct Block {
    attend: Sequential,
    out: Linear,
}
module!(Block { attend, out });

impl Layer for Block {
    fn forward<'s>(&'s self, x: &Var<'s>) -> Result<Var<'s>> {
        self.out.forward(&self.attend.forward(x)?)?.into_sigmoid()
    }
}

struct Net {
    blocks: Sequential,
}
module!(Net { blocks });

fn net(recompute: bool) -> Result<Net> {
    let (init, mut blocks) = (&mut Init::new(0, &Device::cpu()), Sequential::new());
    for _ in 0..8 {
        let attend = Sequential::new().then(Linear::new(32, 32, init)?);
        let (attend, out) = (attend.then(Gelu), Linear::new(32, 32, init)?);
        blocks = match recompute {
            true => blocks.then(Recompute(Block { attend, out })),
            false => blocks.then(Block { attend, out }),
        };
    }
    Ok(Net { blocks })
}

fn step_of(model: &Net, config: &Config) -> Result<Recording> {
    let (x, mut grads) = (Array::ones([1024, 32])?, Grads::new(model)?);
    let recording = record(config, |scope| {
        let y = Tape::train(scope).input(&x).through(&model.blocks)?;
        y.then(Var::sum)?.backward(&mut grads)
    })?;
    Ok(Process::new().model(model).describe(recording))
}

#[test]
fn buffers_and_gradients_have_their_layers_path() -> Result<()> {
    let recording = step_of(&net(false)?, &Config::planned())?;
    let alive = recording.alive_at_peak();
    let made_in = |layer| {
        let mut groups = alive.iter().filter(|group| !group.is_backward);
        groups.find(|group| group.layer.as_deref() == Some(layer))
    };
    assert!(made_in("blocks.3.attend.0").is_some() && made_in("blocks.3.out").is_some());
    assert_eq!(made_in("blocks.3.attend.1").unwrap().op, "gelu");
    // The graph reads later what it saved.
    assert_eq!(recording.idle_at_peak(), []);

    for recompute in [false, true] {
        let recording = step_of(&net(recompute)?, &Config::planned())?;
        for text in [recording.to_html(), recording.to_svg()] {
            assert!(text.contains("blocks.3.attend.0, backward"));
            assert!(text.contains("blocks.7.out, backward"));
            assert!(!text.contains("recomputed<") && !text.contains("blocks.8"));
        }
    }
    Ok(())
}

#[test]
fn a_budget_shows_with_what_it_recomputed() -> Result<()> {
    let model = net(false)?;
    let free = step_of(&model, &Config::planned())?;
    let (curve, page) = (free.curve(), free.to_html());
    let floor = curve.last().unwrap().budget;
    assert!(page.contains(&format!(
        "The floor is near <code>Config::planned().budget({floor})"
    )));
    assert_eq!(page.matches("<circle").count(), curve.len());

    let budget = curve[0].budget / 2;
    let tight = step_of(&model, &Config::planned().budget(budget))?;
    let (page, picture) = (tight.to_html(), tight.to_svg());
    assert!(page.contains(&format!("Under <code>Config::budget({budget})")));
    assert!(page.contains(".attend.0, recomputed") && picture.contains(".attend.0, recomputed"));
    assert!(picture.contains(">budget ") && picture.contains(r#"fill="url(#stripes)" pointer"#));
    // What the graph holds until it is evicted is nothing for the user to drop.
    assert_eq!(tight.idle_at_peak(), []);
    assert!(tight.footprint().total() - tight.footprint().parameters.unwrap() <= budget);
    Ok(())
}

struct Stateless;

impl Optimizer for Stateless {
    fn step(&mut self, _: &mut dyn Module, _: &mut Grads) -> Result<()> {
        Ok(())
    }
    fn lr(&self) -> f64 {
        0.0
    }
    fn set_lr(&mut self, _: f64) {}
    fn steps(&self) -> u64 {
        0
    }
}

#[test]
fn the_footprint_counts_each_buffer_once() -> Result<()> {
    let (weight, mut frozen) = (
        Param::new(Array::<f32>::ones([100])?),
        Param::new(Array::ones([10])?),
    );
    frozen.freeze();
    // A clone shares its buffer until either is written.
    let model = vec![weight.clone(), weight, frozen];
    let (grads, data) = (Grads::new(&model)?, Array::<u8>::ones([1000])?);
    let recording = record(&Config::strict(256), |scope| {
        (0..3).try_for_each(|_| Array::<f32>::ones_in([256], scope).map(drop))
    })?;
    assert_eq!(recording.footprint().parameters, None);

    let process = Process::new().model(&model).grads(&grads);
    let process = process.optimizer(&Adam::new(&model[0], 0.1)?);
    let process = process.array(&data.slice(0, ..5)?).array(&data);
    let described = (process.array(model[2].value())).describe(recording.clone());
    let all = described.footprint();
    let beside = [all.parameters, all.gradients, all.optimizer, all.other];
    assert_eq!(beside, [440, 800, 800, 1000].map(Some));
    assert_eq!(all.workspace, 256 + 1024);
    assert_eq!(all.total(), 3040 + all.workspace + all.bookkeeping);
    assert!(described.to_html().contains("<td>Gradients<td>800 B"));

    let unknown = (Process::new().model(&model).optimizer(&Stateless)).describe(recording);
    assert_eq!(unknown.footprint().optimizer, None);
    let printed = unknown.footprint().to_string();
    assert!(printed.ends_with(", parameters 440 B"), "{printed}");
    assert!(unknown.to_html().contains("No optimiser is counted"));
    Ok(())
}

#[test]
fn what_the_graph_holds_is_not_idle_even_if_it_is_never_read() -> Result<()> {
    let (model, x) = (net(false)?, Array::ones([1024, 32])?);
    let forward_only = |scope: &Scope| {
        let x = Tape::train(scope).input(&x);
        x.through(&model.blocks).map(drop)
    };
    assert_eq!(idle(forward_only)?, []);
    Ok(())
}
