//! Copies are ordered against compute. Each wait is shown to matter by having the driver ignore it.

use std::sync::{Mutex, mpsc};

use ndspace::prelude::*;

use crate::support::*;

/// Whether batches arrive intact when the host runs far ahead of the device and reuses its rings.
fn batches_arrive(data_is_on_device: bool, workers: usize) -> Result<bool> {
    let device = &Device::cuda(0)?;
    let mut rows = Array::from_fn([200, 8], |i| i as i64)?;
    let expected = rows.to_vec()?;
    let mut seen = rows.zeros_like()?.to_device(device)?;
    if data_is_on_device {
        rows = rows.to_device(device)?;
    }
    let mut loader = Loader::new(rows, 4, device)?.workers(workers);
    for (i, batch) in loader.epoch(0).enumerate() {
        seen.slice_mut(0, 4 * i..4 * i + 4)?.assign(batch?)?;
    }
    Ok(seen.to_vec()? == expected)
}

#[test]
fn workers_upload_from_pinned_memory_on_a_second_stream() {
    simulated().run(|| {
        assert!(batches_arrive(false, 0)? && batches_arrive(true, 0)? && batches_arrive(true, 1)?);
        assert_eq!(count("pinned_side_uploads"), 0);
        assert!(batches_arrive(false, 1)? && batches_arrive(false, 3)?);
        assert!(count("pinned_side_uploads") >= 100);
        Ok(())
    });
}

#[test]
fn a_missing_wait_around_an_upload_fails() {
    for call in ["cuStreamWaitEvent", "cuEventSynchronize"] {
        simulated()
            .set("SIM_IGNORE", call)
            .run(|| batches_arrive(false, 1).map(|intact| assert!(!intact)));
    }
}

/// Rows that a worker gathers only when it is told to.
struct Paced(Array<'static, i64>, Mutex<mpsc::Receiver<()>>);

impl Dataset for Paced {
    type Batch = Array<'static, i64>;

    fn rows(&self) -> Result<usize> {
        self.0.rows()
    }

    fn gather(&self, rows: &[usize], ring: &Scope) -> Result<Self::Batch> {
        self.1.lock().unwrap().recv().ok();
        Dataset::gather(&self.0, rows, ring)
    }
}

#[test]
fn an_upload_waits_for_the_last_use_of_its_slot_and_for_no_later_work() {
    const LATER: i64 = 20;
    // With many drops in another ring, the slot's own release is forgotten.
    for other_drops in ["0", "100"] {
        simulated().set("OTHER_DROPS", other_drops).run(|| {
            let device = &Device::cuda(0)?;
            let rows = Array::from_fn([40, 8], |i| i as i64)?;
            let expected = rows.to_vec()?;
            let mut seen = rows.zeros_like()?.to_device(device)?;
            let mut later_work = Array::<f32>::zeros([4])?.to_device(device)?;
            let other_ring = Workspace::new(&Config::circular(4096).on(device))?;
            let (permits, waiting) = mpsc::channel();
            let mut loader = Loader::new(Paced(rows, waiting.into()), 4, device)?.workers(1);
            // It is dropped before the loader, so that a failure does not leave the worker waiting.
            let permits = permits;
            let mut epoch = loader.epoch(0);
            for i in 0..10 {
                permits.send(()).unwrap();
                let batch = epoch.next().unwrap()?;
                // The first batch lies outside the ring, and the second starts the notes.
                assert!(i < 2 || count("queued") >= LATER, "batch {i} waited");
                seen.slice_mut(0, 4 * i..4 * i + 4)?.assign(batch)?;
                for _ in 0..other_drops.parse().unwrap() {
                    other_ring.scoped(|ring| Array::<u8>::ones_in([1], ring).map(drop))?;
                }
                (0..LATER).for_each(|_| later_work += 1.0);
            }
            assert_eq!(seen.to_vec()?, expected);
            Ok(())
        });
    }
}

/// Whether more small writes than the staging ring holds all arrive.
fn writes_arrive() -> Result<bool> {
    let device = &Device::cuda(0)?;
    let write = |value| Array::full([300_000], value)?.to_device(device);
    let written = (0..30u8).map(write).collect::<Result<Vec<_>>>()?;
    Ok((0..)
        .zip(&written)
        .all(|(value, x)| x.to_vec().unwrap() == [value; 300_000]))
}

#[test]
fn staging_memory_is_reused_only_after_its_copy() {
    simulated().run(|| writes_arrive().map(|intact| assert!(intact)));
    let planted = simulated().set("SIM_IGNORE", "cuEventSynchronize");
    planted.run(|| writes_arrive().map(|intact| assert!(!intact)));
}
