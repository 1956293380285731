//! A GPU for each worker.

use ndspace::prelude::*;

use crate::{counter::allocations, support::*};

/// The weights after three epochs, of which the last must allocate nothing.
fn train(replica: &Replica, device: &str) -> Result<Vec<f32>> {
    let device = &replica.device(device)?;
    let x = Array::rand([13, 5], &mut Rng::seed(0))?;
    let data = (x, Array::from_fn([13], |i| i as u32 % 3)?);
    let mut loader = Loader::new(data, 6, device)?.shuffle(1).shard(replica)?;
    let mut model = Linear::new(5, 3, &mut Init::new(replica.rank() as u64, device))?;
    replica.broadcast(&mut model)?;
    let (mut grads, mut sgd) = (Grads::new(&model)?, Sgd::new(&model, 0.5)?);
    let workspace = Workspace::new(&Config::learning().on(device))?;
    let mut before = 0;
    for epoch in 0..3 {
        replica.sum([])?;
        before = allocations();
        for batch in loader.epoch(epoch) {
            let (x, y) = batch?;
            workspace.scoped(|scope| {
                let scores = model.forward(&Tape::train(scope).input(&x))?;
                scores.cross_entropy(&y)?.backward(&mut grads)
            })?;
            replica.average(&model, &mut grads, y.len())?;
            sgd.step(&mut model, &mut grads)?;
        }
    }
    assert_eq!(replica.sum([(allocations() - before) as f64])?, [0.0]);
    model.weight.value().to_vec()
}

#[test]
fn two_gpus_match_one_cpu_through_pinned_buckets() {
    simulated().run(|| {
        let cpu = parallel::threads(1, |replica| train(replica, "cpu"))?.remove(0);
        let gpus = parallel::threads(2, |replica| train(replica, "cuda"))?;
        assert_eq!(gpus[0], gpus[1]);
        assert!(cpu.iter().zip(&gpus[0]).all(|(a, b)| (a - b).abs() < 1e-5));
        // Two arrays from the one GPU that has rows in each of nine steps, at the least.
        assert!(count("pinned_downloads") >= 18);
        Ok(())
    });
}

#[test]
fn a_broadcast_spans_buckets() {
    simulated().run(|| {
        let values = |rank| Array::<f32>::rand([300_000], &mut Rng::seed(rank as u64));
        parallel::threads(2, |replica| {
            let mut model =
                Param::new(values(replica.rank())?.to_device(&replica.device("cuda")?)?);
            replica.broadcast(&mut model)?;
            assert!(model.value().to_vec()? == values(0)?.to_vec()?);
            Ok(())
        })
        .map(drop)
    });
}

#[test]
fn each_worker_gets_its_device() {
    simulated().run(|| {
        let devices = |count, name| parallel::threads(count, |replica| replica.device(name));
        let [first, second] = [Device::cuda(0)?, Device::cuda(1)?];
        assert_eq!(devices(2, "auto")?, [first, second.clone()]);
        assert_eq!(devices(2, "cuda:1")?, [second.clone(), second]);
        fails(
            devices(3, "cuda"),
            ErrorKind::Device,
            &["worker 2 of 3", "cuda:2"],
        );
        let too_few = devices(3, "auto")?;
        assert!(too_few.iter().all(Device::is_cpu));
        assert!(
            too_few[0]
                .fallback_reason()
                .unwrap()
                .contains("1 of the 3 workers")
        );

        let mixed = parallel::threads(2, |replica| {
            let device = replica.device(["cpu", "cuda"][replica.rank()])?;
            replica.broadcast(&mut Linear::new(2, 2, &mut Init::new(0, &device))?)
        });
        fails(mixed, ErrorKind::Replica, &["on the CPU", "on a GPU"]);
        Ok(())
    });
}
