use ndspace::prelude::*;

use crate::assert_fails;

fn numbers(rows: usize) -> Array<'static, u32> {
    Array::from_fn([rows], |i| i as u32).unwrap()
}

/// Keeps every batch until the end, which a ring must survive.
fn order(loader: &mut Loader<Array<'static, u32>>, epoch: u64) -> Vec<u32> {
    let batches: Vec<_> = loader.epoch(epoch).map(Result::unwrap).collect();
    batches
        .iter()
        .flat_map(|batch| batch.to_vec().unwrap())
        .collect()
}

#[test]
fn the_order_depends_only_on_the_seed_and_the_epoch() -> Result<()> {
    let loader = || Loader::new(numbers(103), 4, &Device::cpu()).unwrap();
    let in_order: Vec<u32> = (0..103).collect();
    assert_eq!(order(&mut loader(), 3), in_order);
    let want = order(&mut loader().shuffle(1), 3);
    assert_ne!(want, order(&mut loader().shuffle(2), 3));
    for mut loader in [
        loader(),
        loader().workers(1),
        loader().workers(3),
        loader().workers(1).without_workspace(),
    ]
    .map(|l| l.shuffle(1))
    {
        let mut other = order(&mut loader, 0);
        assert_ne!(other, want);
        other.sort_unstable();
        assert_eq!(other, in_order);
        // An abandoned epoch leaves nothing behind.
        loader.epoch(1).next();
        assert_eq!(order(&mut loader, 3), want);
    }
    Ok(())
}

#[test]
fn batches_are_leases_that_outlive_the_loader() -> Result<()> {
    let first = |mut loader: Loader<Array<'static, u32>>| loader.epoch(0).next().unwrap();
    let batch = first(Loader::new(numbers(100), 3, &Device::cpu())?.workers(1))?;
    assert!(batch.is_attached());
    assert_eq!(batch.to_vec()?, [0, 1, 2]);
    assert!(
        !first(Loader::new(numbers(100), 3, &Device::cpu())?.without_workspace())?.is_attached()
    );
    Ok(())
}

#[test]
fn odd_sizes() -> Result<()> {
    let cpu = &Device::cpu();
    assert!(order(&mut Loader::new(numbers(0), 4, cpu)?.workers(2), 0).is_empty());
    assert_eq!(
        order(&mut Loader::new(numbers(2), usize::MAX, cpu)?.workers(2), 0),
        [0, 1]
    );
    assert_fails(
        Loader::new(numbers(2), 0, cpu),
        ErrorKind::Argument,
        &["batch size"],
    );
    assert_fails(
        Loader::new((numbers(2), numbers(3)), 1, cpu),
        ErrorKind::Shape,
        &["2 rows", "3"],
    );
    Ok(())
}

#[test]
fn a_failing_dataset_ends_the_epoch_instead_of_hanging() -> Result<()> {
    struct Faulty {
        row: usize,
        panics: bool,
    }
    impl Dataset for Faulty {
        type Batch = ();

        fn rows(&self) -> Result<usize> {
            Ok(10)
        }

        fn gather(&self, rows: &[usize], _: &Scope) -> Result<()> {
            assert!(!self.panics || rows[0] != self.row, "a planned panic");
            if rows[0] == self.row {
                Err(Error::new(ErrorKind::Io, "unreadable"))
            } else {
                Ok(())
            }
        }
    }
    for (row, panics) in [(0, false), (0, true), (6, false), (6, true)] {
        let mut loader = Loader::new(Faulty { row, panics }, 1, &Device::cpu())?.workers(1);
        for epoch in 0..2 {
            let mut results: Vec<_> = loader.epoch(epoch).collect();
            let message = results.pop().unwrap().unwrap_err().to_string();
            assert_eq!(results.len(), row);
            assert!(message.contains(if panics { "panicked" } else { "unreadable" }));
        }
    }
    Ok(())
}

#[test]
fn drop_last_leaves_out_only_a_short_batch() -> Result<()> {
    for (rows, expected) in [(9, &[4, 4][..]), (8, &[4, 4]), (3, &[])] {
        for workers in [0, 2] {
            let mut loader = Loader::new(Array::<f32>::zeros([rows])?, 4, &Device::cpu())?
                .shuffle(1)
                .drop_last()
                .workers(workers);
            assert_eq!(loader.batches(), expected.len());
            let lengths = loader.epoch(0).map(|batch| Ok(batch?.len()));
            assert_eq!(lengths.collect::<Result<Vec<_>>>()?, expected);
        }
    }
    Ok(())
}

#[test]
fn no_batch_is_gathered_twice_and_none_that_is_skipped() -> Result<()> {
    use std::sync::{Arc, Mutex};

    struct Logged(Arc<Mutex<Vec<usize>>>);
    impl Dataset for Logged {
        type Batch = usize;
        fn rows(&self) -> Result<usize> {
            Ok(500)
        }
        fn gather(&self, rows: &[usize], _: &Scope) -> Result<usize> {
            self.0.lock().unwrap().push(rows[0]);
            Ok(rows[0])
        }
    }
    type Use = fn(ndspace::data::Epoch<'_, Logged>) -> Vec<Result<usize>>;
    let uses: [(Use, usize); 5] = [
        (|epoch| epoch.collect(), 0),
        (|epoch| epoch.skip(499).collect(), 499),
        (
            |epoch| {
                epoch
                    .skip(490)
                    .fold(vec![], |all, x| all.into_iter().chain([x]).collect())
            },
            490,
        ),
        (
            |mut epoch| epoch.nth(495).into_iter().chain(epoch).collect(),
            495,
        ),
        (|epoch| epoch.last().into_iter().collect(), 499),
    ];
    for workers in [0, 1, 3] {
        let loader = |log: &Arc<_>| {
            Loader::new(Logged(Arc::clone(log)), 1, &Device::cpu()).map(|l| l.workers(workers))
        };
        for (consume, first) in uses {
            let log = Arc::default();
            let served: Result<Vec<_>> = consume(loader(&log)?.epoch(0)).into_iter().collect();
            let (mut gathered, want) = (log.lock().unwrap().clone(), Vec::from_iter(first..500));
            gathered.sort_unstable();
            assert_eq!((&served?, &gathered), (&want, &want), "{workers} workers");
        }
        // Workers run a few batches ahead of a jump, but do not go on from there.
        let log = Arc::default();
        let served: Result<Vec<_>> = loader(&log)?.epoch(0).step_by(200).collect();
        assert_eq!(served?, [0, 200, 400]);
        assert!(log.lock().unwrap().len() <= 3 + 3 * 8 * workers);
    }
    Ok(())
}
