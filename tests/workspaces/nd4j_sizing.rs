//! ND4J's scenarios on sizes, rings and files, numbered as in `nd4j.md` beside this file.
//!
//! Arrays hold `f64` and round up to 64 bytes: 5 elements take 64, 10 take 128 and 100 take 832.

use ndspace::prelude::*;

use crate::support::*;

#[test]
fn s03_a_refused_request_changes_nothing() -> Result<()> {
    let scope = Workspace::new(&Config::strict(MIB).spill(Spill::Fail))?.enter();
    let _first = zeros(5, &scope)?;
    let error = zeros(10_000_000, &scope).unwrap_err();
    assert_eq!((error.kind(), live(&scope)), (ErrorKind::WorkspaceFull, 64));
    let _second = zeros(5, &scope)?;
    assert_eq!(live(&scope), 128);
    Ok(())
}

#[test]
fn s04_an_initial_size_is_overallocated() -> Result<()> {
    let workspace = Workspace::new(&Config::strict(1024).overallocate(1.0))?;
    assert_eq!(workspace.stats().capacity, 2048);
    Ok(())
}

#[test]
fn s05_a_learned_size_is_overallocated() -> Result<()> {
    let workspace = Workspace::new(&nd4j_default().overallocate(1.0))?;
    assert_eq!(cycle(&workspace, &[100])?, 1664);
    Ok(())
}

#[test]
fn s06_the_minimum_applies_once_the_size_is_learned() -> Result<()> {
    let workspace = Workspace::new(&nd4j_default().overallocate(1.0).min_size(10 * MIB))?;
    for capacity in [0, 10 * MIB] {
        let scope = workspace.enter();
        zeros(100, &scope)?;
        assert_eq!(workspace.stats().capacity, capacity);
    }
    Ok(())
}

#[test]
fn s07_the_first_cycle_has_no_block() -> Result<()> {
    let workspace = Workspace::new(&nd4j_default())?;
    workspace.scoped(|scope| {
        let _arrays = (zeros(100, scope)?, zeros(10, scope)?);
        let stats = workspace.stats();
        assert_eq!((stats.capacity, stats.spilled_bytes), (0, 960));
        Ok(())
    })?;
    assert_eq!(workspace.stats().capacity, 960);
    Ok(())
}

#[test]
fn s08_a_spill_is_attached_and_the_next_cycle_is_in_the_block() -> Result<()> {
    let workspace = Workspace::new(&nd4j_default())?;
    for (capacity, spilled) in [(0, 832), (832, 0)] {
        let scope = workspace.enter();
        let array = zeros(100, &scope)?;
        assert!(array.is_attached() && workspace.is_open());
        let stats = workspace.stats();
        assert_eq!(
            (stats.capacity, stats.spilled_bytes, stats.live_bytes),
            (capacity, spilled, 832)
        );
    }
    assert!(!workspace.is_open());
    Ok(())
}

#[test]
fn s09_heap_arrays_are_not_learned() -> Result<()> {
    let workspace = Workspace::new(&nd4j_default())?;
    for _ in 0..2 {
        let scope = workspace.enter();
        let _first = zeros(100, &scope)?;
        let _outside = Array::<f64>::zeros([100])?;
        assert_eq!(live(&scope), 832);
        let _second = zeros(100, &scope)?;
        assert_eq!(live(&scope), 1664);
    }
    assert_eq!(workspace.stats().capacity, 1664);
    Ok(())
}

/// ND4J ignores the second call.
#[test]
fn s10_without_reallocation_only_a_call_resizes() -> Result<()> {
    let workspace = Workspace::new(&nd4j_default().learn(Learning::OnDemand))?;
    assert_eq!(cycle(&workspace, &[100])?, 0);
    workspace.learn()?;
    assert_eq!(cycle(&workspace, &[1000])?, 832);
    workspace.learn()?;
    assert_eq!(workspace.stats().capacity, 8000);
    Ok(())
}

#[test]
fn s11_with_reallocation_the_block_follows_once_it_is_sized() -> Result<()> {
    let workspace = Workspace::new(&Config::learning().learn(Learning::OnDemand))?;
    assert_eq!(cycle(&workspace, &[100])?, 0);
    workspace.learn()?;
    assert_eq!(workspace.stats().capacity, 832);
    assert_eq!(cycle(&workspace, &[1000])?, 8000);
    Ok(())
}

#[test]
fn s12_learning_over_time_then_growth() -> Result<()> {
    let workspace = Workspace::new(&Config::learning().learn(Learning::OverTime { cycles: 3 }))?;
    let sizes = (1..=10).map(|i| cycle(&workspace, &[100 * i]));
    assert_eq!(
        sizes.collect::<Result<Vec<_>>>()?,
        [0, 0, 2432, 3200, 4032, 5040, 6300, 7875, 7875, 9843]
    );
    Ok(())
}

#[test]
fn s27_a_ring_advances_while_its_arrays_are_held() -> Result<()> {
    let ring = Workspace::new(&Config::circular(100 * 832).spill(Spill::Fail))?;
    let leases = (0..100).map(|_| lease(&ring, 100, 0.0));
    let leases = leases.collect::<Result<Vec<_>>>()?;
    for (i, lease) in leases.iter().enumerate() {
        assert_eq!(address(lease) - address(&leases[0]), 832 * i);
    }
    Ok(())
}

fn four_slots(spill: Spill) -> Result<Workspace> {
    let config = Config::circular(0).learn(Learning::FirstLoop);
    Workspace::new(&config.overallocate(3.0).spill(spill))
}

/// Runs cycles that each lease `arrays` arrays of 500, while a reader holds the latest three.
fn feed(ring: &Workspace, cycles: u8, arrays: usize) -> Result<()> {
    let mut held = std::collections::VecDeque::new();
    for stamp in (0..cycles).map(f64::from) {
        let _scope = ring.enter();
        let batch = (0..arrays).map(|_| lease(ring, 500, stamp));
        held.push_back((batch.collect::<Result<Vec<_>>>()?, stamp));
        if held.len() > 3 {
            let (oldest, stamp) = held.pop_front().unwrap();
            assert!(
                oldest
                    .iter()
                    .all(|array| array.as_slice().unwrap() == [stamp; 500])
            );
        }
    }
    Ok(())
}

#[test]
fn s28_a_ring_learns_its_slots_and_a_large_cycle_needs_no_pinning() -> Result<()> {
    let ring = four_slots(Spill::External)?;
    assert_eq!(cycle(&ring, &[500, 500])?, 4 * 8064);
    assert_eq!(ring.stats().spilled_bytes, 8064);
    feed(&ring, 16, 2)?;
    cycle(&ring, &[2000])?;
    assert_eq!(ring.stats().spills, 2);
    // The large cycle has widened the slots, so a full ring may spill, but it keeps no spill.
    feed(&ring, 16, 2)?;
    let stats = ring.stats();
    assert_eq!((stats.spilled_bytes, stats.held_bytes), (0, 4 * 8064));
    Ok(())
}

#[test]
fn s29_a_ring_regrows_to_four_larger_slots() -> Result<()> {
    let ring = four_slots(Spill::Reallocate)?;
    cycle(&ring, &[500, 500])?;
    feed(&ring, 100, 3)?;
    let stats = ring.stats();
    assert_eq!((stats.held_bytes, stats.spilled_bytes), (4 * 12_096, 0));
    Ok(())
}

/// No array is uninitialised, so the content is read from the file.
#[test]
#[allow(unsafe_code)]
fn s30_a_mapped_file_keeps_its_content() -> Result<()> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("block");
    // SAFETY: nothing else knows of the file, and it is read only after the workspace is gone.
    let config = unsafe { Config::strict(1_000_000).map_file(&path) };
    Workspace::new(&config)?.scoped(|scope| Array::full_in([100], 10.0f64, scope).map(drop))?;
    let bytes = std::fs::read(&path).unwrap();
    let values = bytes
        .as_chunks()
        .0
        .iter()
        .map(|&word| f64::from_ne_bytes(word));
    assert_eq!((values.sum::<f64>(), bytes.len()), (1000.0, 1_000_000));
    let error = Workspace::new(&config.learn(Learning::FirstLoop)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    Ok(())
}

#[test]
fn s31_debug_modes_spill_or_bypass_everything() -> Result<()> {
    for (mode, spilled) in [(DebugMode::SpillEverything, 832), (DebugMode::Bypass, 0)] {
        let scope = Workspace::new(&Config::strict(MIB).debug(mode))?.enter();
        let array = Array::<f64>::zeros_in([10, 10], &scope)?;
        assert_eq!(array.is_attached(), mode == DebugMode::SpillEverything);
        assert_eq!(scope.workspace().stats().spilled_bytes, spilled);
    }
    Ok(())
}

/// There is no mirror to go stale, so this holds for the reason that it does on the CPU.
#[test]
fn s32_zeros_are_zero_in_reused_bytes() -> Result<()> {
    let workspace = big("A")?;
    for _ in 0..10 {
        let scope = workspace.enter();
        let mut array = zeros(4, &scope)?;
        assert_eq!(array.sum()?, 0.0);
        array.set([0], 1.0)?;
    }
    Ok(())
}
