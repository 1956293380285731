//! What must hold on every link. Each case is one replica's work.

#[path = "../common/errors.rs"]
mod errors;

pub use errors::assert_fails;
use ndspace::prelude::*;

use crate::epoch::train_epoch;

macro_rules! for_all {
    ($tests:ident) => {
        $tests!(
            training_matches_one_replica_and_keeps_the_same_bits,
            batch_norm_state_is_rank_zeros,
            a_broadcast_changes_no_bit,
            gradients_are_weighted_by_rows,
            shares_make_up_each_batch,
            differences_are_refused_and_lose_nothing
        );
    };
}
pub(crate) use for_all;

fn bits<T: Float>(model: &impl Module<T>) -> Vec<u64> {
    let mut bits = Vec::new();
    let mut add = |x: &Array<'_, T>| bits.extend(x.iter().unwrap().map(|x| x.to_f64().to_bits()));
    model.visit(Name::ROOT, &mut |_, param| add(param.value()));
    model.visit_state(Name::ROOT, &mut |_, state| add(&state.value()));
    bits
}

/// The losses of three epochs over 23 examples of shape `[1, 4, 4]`.
fn train(replica: &Replica, model: &mut Sequential, batch: usize) -> Result<Vec<f64>> {
    let x = Array::randn([23, 1, 4, 4], &mut Rng::seed(0))?;
    let data = (x, Array::from_fn([23], |i| i as u32 % 3)?);
    let loader = Loader::new(data, batch, &Device::cpu())?.shuffle(1);
    let mut loader = loader.shard(replica)?;
    replica.broadcast(model)?;
    // Unlike Adam, it shows a gradient that is off by a factor.
    let (mut grads, mut sgd) = (Grads::new(model)?, Sgd::with_momentum(model, 0.02, 0.5)?);
    let workspace = Workspace::new(&Config::planned())?;
    let mut epoch = |number| {
        let update = (&mut grads, &mut sgd);
        train_epoch(replica, loader.epoch(number), model, update, &workspace)
    };
    let losses = (0..3).map(&mut epoch).collect();
    replica.agree("the bits", format_args!("{:?}", bits(model)))?;
    losses
}

pub fn training_matches_one_replica_and_keeps_the_same_bits(replica: &Replica) -> Result<()> {
    let run = |replica: &Replica, batch| {
        let init = &mut Init::new(replica.rank() as u64, &Device::cpu());
        let mut model = Sequential::new()
            .then(Conv2d::new(1, 2, 3, ConvOptions::new().padding(1), init)?)
            .then(MaxPool2d::new(2))
            .then(Flatten)
            .then(Linear::new(8, 16, init)?)
            .then(Tanh)
            .then(Linear::new(16, 3, init)?);
        train(replica, &mut model, batch)
    };
    // Some ranks never get a row, or none in the last batch, or the shares are uneven.
    for batch in [1, 11, 7, 100] {
        let alone = parallel::threads(1, |alone| run(alone, batch))?.remove(0);
        assert!(alone[2] < alone[0], "{alone:?}");
        for (ours, alone) in run(replica, batch)?.into_iter().zip(alone) {
            assert!((ours - alone).abs() < 1e-5, "batch {batch}: {ours} {alone}");
        }
    }
    Ok(())
}

pub fn batch_norm_state_is_rank_zeros(replica: &Replica) -> Result<()> {
    let init = &mut Init::new(0, &Device::cpu());
    let mut model = Sequential::new()
        .then(BatchNorm::new(1, init)?)
        .then(Flatten)
        .then(Dropout::new(0.1))
        .then(Linear::new(16, 3, init)?);
    let before = bits(&model);
    assert!(train(replica, &mut model, 11)?[2].is_finite());
    assert_ne!(bits(&model).last(), before.last());
    Ok(())
}

pub fn a_broadcast_changes_no_bit(replica: &Replica) -> Result<()> {
    struct Model {
        params: [Param<f64>; 4],
        state: State<f64>,
    }
    impl Module<f64> for Model {
        fn visit(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &Param<f64>)) {
            self.params.visit(at, f);
        }
        fn visit_mut(&mut self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Param<f64>)) {
            self.params.visit_mut(at, f);
        }
        fn visit_state(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &State<f64>)) {
            f(at, &self.state);
        }
    }
    let model = |rank: usize| {
        let rng = &mut Rng::seed(rank as u64);
        let odd = [0.0, -0.0, f64::INFINITY, 5e-324, f64::NAN];
        let mut params = [
            Array::from_fn([5], |i| odd[(i + rank) % 5])?,
            Array::zeros([0, 3])?,
            // It spans several buckets, and is not contiguous.
            Array::randn([300, 1001], rng)?.t(),
            Array::randn([2], rng)?,
        ]
        .map(Param::new);
        params[3].freeze();
        let state = State::new(Array::randn([3], rng)?);
        Ok::<_, Error>(Model { params, state })
    };
    let mut ours = model(replica.rank())?;
    replica.broadcast(&mut ours)?;
    assert!(bits(&ours) == bits(&model(0)?));
    Ok(())
}

pub fn gradients_are_weighted_by_rows(replica: &Replica) -> Result<()> {
    // With its flag, the first fills a bucket exactly, or the flag opens the next.
    for len in [3, (1 << 18) - 1, 1 << 18] {
        let param = |len| Array::<f32>::ones([len]).map(Param::new);
        let [everywhere, on_last, nowhere, on_empty] = [0, 1, 2, 3];
        let model = [param(len)?, param(2)?, param(2)?, param(2)?];
        let mut grads = Grads::new(&model)?;
        // Rank 0 has no rows, and gradients that must not spread.
        let (rank, last) = (replica.rank(), replica.count() - 1);
        Workspace::new(&Config::learning())?.scoped(|scope| {
            let tape = Tape::train(scope);
            let mut give = |at: usize, value: f32| {
                (tape.param(&model[at]) * value).sum()?.backward(&mut grads)
            };
            if rank == last {
                give(on_last, 6.0)?;
            }
            if rank == 0 {
                return give(everywhere, f32::NAN).and(give(on_empty, 1.0));
            }
            give(everywhere, 3.0 * rank as f32)
        })?;
        replica.average(&model, &mut grads, rank)?;

        let want = if last == 1 { [3.0, 6.0] } else { [5.0, 4.0] };
        for (at, want) in [everywhere, on_last].into_iter().zip(want) {
            let mut gradient = grads.get(&model[at]).unwrap().iter()?;
            assert!(gradient.all(|value| (value - want).abs() < 1e-6));
        }
        assert!(grads.get(&model[nowhere]).is_none() && grads.get(&model[on_empty]).is_none());
        let none = replica.average(&model, &mut grads, 0);
        assert_fails(none, ErrorKind::Argument, &["0 rows"]);
    }
    Ok(())
}

pub fn shares_make_up_each_batch(replica: &Replica) -> Result<()> {
    for (batch, threads) in [(1, 0), (2, 1), (5, 2), (20, 0)] {
        let loader = || {
            let numbers = Array::from_fn([11], |i| i as u32)?;
            Loader::new(numbers, batch, &Device::cpu()).map(|loader| loader.shuffle(3))
        };
        let (mut whole, mut ours) = (loader()?, loader()?.workers(threads).shard(replica)?);
        assert_eq!(ours.batches(), whole.batches());
        for (whole, ours) in whole.epoch(2).zip(ours.epoch(2)) {
            let (whole, ours) = (whole?, ours?);
            assert!(ours.len().abs_diff(whole.len() / replica.count()) <= 1);
            let counts = |rows: &[u32]| -> [f64; 11] {
                std::array::from_fn(|row| f64::from(rows.contains(&(row as u32))))
            };
            assert_eq!(
                replica.sum(counts(ours.as_slice()?))?,
                counts(whole.as_slice()?)
            );
        }
    }
    Ok(())
}

pub fn differences_are_refused_and_lose_nothing(replica: &Replica) -> Result<()> {
    let last = replica.count() - 1;
    let odd = usize::from(replica.rank() == last);
    let refused = |result: Result<()>, [first, other]: [&str; 2]| {
        let facts = [&*format!(" 0 {first}"), &format!(" {last} {other}")];
        assert_fails(result, ErrorKind::Replica, &facts);
    };
    let (cpu, seed) = (&Device::cpu(), replica.rank() as u64);
    let linear = |inputs, outputs| Linear::new(inputs, outputs, &mut Init::new(seed, cpu));

    let mut wider = linear(2 + odd, 3)?;
    let before = bits(&wider);
    refused(
        replica.broadcast(&mut wider),
        [
            "has parameter `weight` of f32 [3, 2]",
            "has parameter `weight` of f32 [3, 3]",
        ],
    );
    assert_eq!(bits(&wider), before);
    refused(
        replica.average(&wider, &mut Grads::new(&wider)?, 1),
        ["has 11 values", "has 14 values"],
    );
    let mut deeper = (0..=odd)
        .map(|_| linear(2, 2))
        .collect::<Result<Vec<_>>>()?;
    refused(
        replica.broadcast(&mut deeper),
        ["has nothing more", "has parameter `1.weight`"],
    );
    let mut frozen = linear(2, 2)?;
    if odd == 1 {
        frozen.freeze();
    }
    refused(
        replica.broadcast(&mut frozen),
        ["has parameter", "has frozen"],
    );

    let shard = |rows, batch, seed: usize| {
        let loader = Loader::new(Array::<f32>::zeros([rows])?, batch, cpu)?;
        loader.shuffle(seed as u64).shard(replica).map(drop)
    };
    refused(shard(9 + odd, 4, 0), ["has 9 rows", "has 10 rows"]);
    refused(
        shard(9, 4 + odd, 0),
        ["has 9 rows in batches of 4", "has 9 rows in batches of 5"],
    );
    assert_fails(shard(9, 4, odd), ErrorKind::Replica, &["seed 0", "seed 1"]);

    let stray = match odd {
        0 => replica.broadcast(&mut frozen),
        _ => replica.sum([1.0]).map(drop),
    };
    refused(stray, ["is at `broadcast`", "at `sum`"]);
    let foreign = replica.average(&wider, &mut Grads::new(&wider.clone())?, 1);
    assert_fails(foreign, ErrorKind::Gradient, &["does not cover"]);

    assert_eq!(replica.sum([1.0])?, [replica.count() as f64]);
    Ok(())
}
