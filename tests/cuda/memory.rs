//! Workspaces on a device and in pinned memory.

use std::thread;

use ndspace::prelude::*;

use crate::{counter::allocations, support::*};

#[test]
fn every_policy_works_on_a_device_and_nothing_leaks() {
    simulated().run(|| {
        let device = &Device::cuda(0)?;
        let fixed = count("live_blocks");
        // A cycle holds two arrays of 400 bytes, each aligned to 256.
        for (config, capacity, spills) in [
            (Config::strict(1024).spill(Spill::Fail), 1024, 0),
            (Config::strict(512), 512, 4),
            (Config::strict(512).spill(Spill::Reallocate), 1024, 1),
            (Config::learning(), 1024, 2),
            (
                Config::learning()
                    .learn(Learning::OverTime { cycles: 2 })
                    .overallocate(1.0),
                2048,
                4,
            ),
            (Config::circular(4096), 4096, 0),
            (Config::bypass(), 0, 0),
        ] {
            let workspace = Workspace::new(&config.clone().on(device))?;
            let mut total = Array::<f32>::zeros([100])?.to_device(device)?;
            for cycle in 1..=4 {
                let scope = workspace.enter();
                total += Array::full_in([100], cycle as f32, &scope)?.square()?;
            }
            let stats = workspace.stats();
            assert_eq!(
                (stats.capacity, stats.spills),
                (capacity, spills),
                "{config:?}"
            );
            drop(workspace);
            assert_eq!(total.sum()?, 3000.0);
        }
        for workers in [0, 2] {
            Trainer::new(device, workers)?.epoch(0, |_| Ok(()))?;
        }
        assert_eq!(count("live_blocks"), fixed);
        Ok(())
    });
}

#[test]
fn a_pinned_workspace_is_host_memory_that_can_be_reused_at_once() {
    simulated().run(|| {
        const LEN: usize = 1 << 20;
        let device = &Device::cuda(0)?;
        let pinned = Workspace::new(
            &Config::strict(4 * LEN)
                .spill(Spill::Fail)
                .on(device.pinned()),
        )?;
        let mut uploaded = Vec::new();
        for (value, len) in [(1, LEN), (2, 10), (3, LEN)] {
            let scope = pinned.enter();
            let x = Array::full_in([len], value, &scope)?;
            assert!(x.device().is_cpu());
            uploaded.push(x.to_device(device)?);
        }
        assert_eq!(count("pinned_side_uploads"), 2);
        for (value, x) in (1..).zip(uploaded) {
            let scope = pinned.enter();
            assert!(
                x.to_device_in(&scope)?
                    .as_slice()?
                    .iter()
                    .all(|&v| v == value)
            );
        }
        Ok(())
    });
}

#[test]
fn two_devices_work_side_by_side_and_across_threads() {
    with_cublas().run(|| {
        let (first, second) = (Device::cuda(0)?, Device::cuda(1)?);
        let a = Array::from_fn([2, 2], |i| i as f32)?.to_device(&first)?;
        let b = a.matmul(&a)?.t().to_device(&second)?;
        let work = |x: &Array<'_>| {
            (0..50)
                .map(|_| x.matmul(x)?.sum())
                .sum::<Result<f32>>()
                .unwrap()
        };
        let sums = thread::scope(|threads| {
            [&a, &b, &a, &b]
                .map(|x| threads.spawn(|| work(x)))
                .map(|t| t.join().unwrap())
        });
        assert_eq!(sums, [22.0, 278.0, 22.0, 278.0].map(|sum| sum * 50.0));
        assert_eq!(
            format!("{b:?}"),
            "[[ 2.  6.]\n [ 3. 11.]], shape=[2, 2], dtype=f32, device=cuda:1, on the heap"
        );
        Ok(())
    });
}

#[test]
fn running_out_of_memory_is_a_recoverable_error() {
    simulated().set("SIM_MEMORY", "4000000").run(|| {
        let (device, kind) = (&Device::cuda(0)?, ErrorKind::OutOfMemory);
        fails(
            Workspace::new(&Config::strict(5_000_000).on(device)),
            kind,
            &["5000000", "cuda:0"],
        );
        fails(
            Workspace::new(&Config::strict(1 << 40).on(device.pinned())),
            kind,
            &["pinned"],
        );
        let workspace = Workspace::new(&Config::learning().on(device))?;
        for _ in 0..2 {
            let scope = workspace.enter();
            let x = Array::full_in([600_000], 1.0f32, &scope)?;
            fails(x.exp(), kind, &["exp", "2400000", "cuda:0"]);
            fails(x.detach(), kind, &["detach", "cuda:0"]);
            assert_eq!((x * 2.0).sum()?, 1_200_000.0);
        }
        Ok(())
    });
    simulated().set("SIM_MEMORY", "1000").run(|| {
        fails(
            Device::cuda(0),
            ErrorKind::OutOfMemory,
            &["cuda:0", "out of memory"],
        );
        assert!(Device::auto().is_cpu());
        assert_eq!((count("contexts"), count("live_blocks")), (0, 0));
        Ok(())
    });
}

#[test]
fn a_steady_step_allocates_nothing_and_waits_only_for_a_read() {
    for (process, workers) in [
        (simulated(), 0),
        (simulated().set("WORKERS", "1"), 1),
        (with_cublas(), 1),
    ] {
        process.run(|| {
            let mut trainer = Trainer::new(&Device::cuda(0)?, workers)?;
            (0..2).try_for_each(|epoch| trainer.epoch(epoch, |loss| loss.item().map(drop)))?;
            let (blocks, waits) = (count("allocations"), count("waits"));
            let mut heap = Vec::with_capacity(7);
            trainer.epoch(2, |_| {
                heap.push(allocations());
                Ok(())
            })?;
            assert_eq!((heap[6] - heap[0], count("waits")), (0, waits));
            heap.clear();
            trainer.epoch(3, |loss| loss.item().map(|_| heap.push(allocations())))?;
            assert_eq!((heap[6] - heap[0], count("waits")), (0, waits + 7));
            assert_eq!(count("allocations"), blocks);
            assert_eq!(trainer.workspace.stats().heap_fallbacks, 0);
            Ok(())
        });
    }
}
