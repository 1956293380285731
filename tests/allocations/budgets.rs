//! Steps that recompute to meet a budget.

use ndspace::prelude::*;

use crate::counter::allocations;

pub fn recomputing() -> Result<()> {
    let init = &mut Init::new(0, &Device::cpu());
    let mut model = Sequential::new();
    for _ in 0..12 {
        let normalised = Sequential::new()
            .then(Linear::new(32, 32, init)?)
            .then(BatchNorm::new(32, init)?);
        model = model.then(normalised).then(Gelu).then(Dropout::new(0.1));
    }
    let (mut grads, x) = (Grads::new(&model)?, Array::ones([2048, 32])?);
    // Poison rules out a reservation, so that block and spills are separate, as on a GPU.
    for config in [
        Config::learning(),
        Config::learning().debug(DebugMode::Poison),
    ] {
        let workspace = Workspace::new(&config.budget(4 << 20))?;
        let mut step = |_| {
            workspace.scoped(|scope| {
                let y = Tape::train(scope).input(&x).through(&model)?;
                y.mse(&x)?.backward(&mut grads)
            })
        };
        step(0)?;
        let before = allocations();
        (0..3).try_for_each(step)?;
        assert_eq!(allocations() - before, 0);
        assert!(workspace.stats().recomputed_bytes > 0);
    }
    Ok(())
}

/// Arrays far smaller than a mapping, which a heap would keep resident after the first cycle.
#[cfg(target_os = "linux")]
pub fn resident_growth() -> Result<()> {
    const BUDGET: usize = 12 << 20;
    let status = |key: &str| {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(key));
        let kib = line.unwrap().split_whitespace().next().unwrap();
        kib.parse::<usize>().unwrap() << 10
    };
    let weight = Init::new(0, &Device::cpu()).normal([16, 16], 0.2)?;
    let mut grads = Grads::new(&weight)?;
    let workspace = Workspace::new(&Config::learning().budget(BUDGET))?;
    std::fs::write("/proc/self/clear_refs", "5")?;
    let before = status("VmRSS:");
    for rows in [700, 700, 1100, 300, 900] {
        workspace.scoped(|scope| {
            let (weight, ones) = (
                Tape::train(scope).param(&weight),
                Array::ones_in([rows, 16], scope)?,
            );
            // Every other array is a row shorter, so that gaps rarely fit exactly.
            let y = (0..500).try_fold(weight.tape().input(&ones), |x, at| {
                x.slice(0, at % 2..)?.matmul(&weight)?.into_tanh()
            })?;
            y.mean()?.backward(&mut grads)
        })?;
    }
    let growth = status("VmHWM:") - before;
    assert!(
        (BUDGET / 2..BUDGET + (2 << 20)).contains(&growth),
        "{growth}"
    );
    Ok(())
}
