//! Plans, budgets and reports on a device.

use ndspace::prelude::*;

use crate::support::*;

#[test]
fn a_plan_gives_the_same_losses_in_a_block_of_the_live_peak() {
    simulated().run(|| {
        let device = &Device::cuda(0)?;
        let (mut online, mut planned) = (Trainer::new(device, 0)?, Trainer::new(device, 0)?);
        planned.workspace = Workspace::new(&Config::planned().on(device))?;
        let losses = |trainer: &mut Trainer, epoch| {
            let mut losses = Vec::new();
            trainer.epoch(epoch, |loss| loss.item().map(|loss| losses.push(loss)))?;
            Ok::<_, Error>(losses)
        };
        assert_eq!(losses(&mut planned, 0)?, losses(&mut online, 0)?);
        let blocks = count("allocations");
        planned.workspace.record();
        let second = losses(&mut planned, 1)?;
        assert_eq!(count("allocations"), blocks);
        assert_eq!(second, losses(&mut online, 1)?);

        let (stats, plans) = (planned.workspace.stats(), planned.workspace.plans());
        assert_eq!(stats.capacity, stats.peak_live_bytes);
        assert_eq!(plans.map(|plans| plans.replayed_cycles), Some(13));
        assert!(
            planned
                .workspace
                .take_recording()?
                .to_html()
                .contains("on cuda:0")
        );
        Ok(())
    });
}

#[test]
fn a_budget_gives_the_same_gradient_and_later_cycles_take_no_device_memory() {
    simulated().run(|| {
        const BUDGET: usize = 64 << 10;
        let device = &Device::cuda(0)?;
        let gain = Init::new(0, device).normal([1024], 1.0)?;
        let mut grads = Grads::new(&gain)?;
        let mut gradient = |workspace: &Workspace| {
            workspace.scoped(|scope| {
                let gain = Tape::train(scope).seed(0).param(&gain);
                let y = (0..40).try_fold(gain, |x, _| x.dropout(0.1)?.into_sin())?;
                y.sum()?.backward(&mut grads)
            })?;
            let values = grads.get(&gain).expect("it was trained").to_vec();
            grads.clear();
            values
        };
        let want = gradient(&Workspace::new(&Config::learning().on(device))?)?;
        let workspace = Workspace::new(&Config::learning().on(device).budget(BUDGET))?;
        assert_eq!(gradient(&workspace)?, want);
        let blocks = count("allocations");
        assert_eq!(gradient(&workspace)?, want);
        assert_eq!(count("allocations"), blocks);

        let stats = workspace.stats();
        assert!(
            stats.recomputed_bytes > 0 && stats.held_bytes.max(stats.peak_live_bytes) <= BUDGET
        );
        assert_eq!(
            workspace.plans().map(|plans| plans.replayed_cycles),
            Some(1)
        );
        Ok(())
    });
}

#[test]
fn a_budget_recomputes_lookups_norms_and_fused_expressions_to_the_same_bits() {
    simulated().run(|| {
        const BUDGET: usize = 160 << 10;
        let device = &Device::cuda(0)?;
        let init = &mut Init::new(0, device);
        let model = [init.normal([7, 32], 1.0)?, init.normal([32], 1.0)?];
        let tokens = Array::from_fn([48], |i| (i * i % 7) as u32)?.to_device(device)?;
        let mut grads = Grads::new(&model)?;
        let mut gradients = |workspace: &Workspace| {
            workspace.scoped(|scope| {
                let [table, gain] = model.each_ref().map(|it| Tape::train(scope).param(it));
                let y = (0..24).try_fold(table.take(0, &tokens)?, |x, _| {
                    let rows = table.take(0, &tokens)?;
                    Var::fuse([&x.layer_norm(&gain, &gain, 1e-5)?, &rows], |[x, row]| {
                        (x * row).tanh() + x
                    })
                })?;
                y.cross_entropy(&tokens)?.backward(&mut grads)
            })?;
            let values = model
                .iter()
                .map(|it| grads.get(it).expect("it was trained").to_vec());
            let values = values.collect::<Result<Vec<_>>>();
            grads.clear();
            values
        };
        let free = Workspace::new(&Config::learning().on(device))?;
        let want = gradients(&free)?;
        assert!(free.stats().peak_live_bytes > 2 * BUDGET);
        let workspace = Workspace::new(&Config::learning().on(device).budget(BUDGET))?;
        assert_eq!(gradients(&workspace)?, want);
        let (blocks, waits) = (count("allocations"), count("waits"));
        assert_eq!(gradients(&workspace)?, want);
        assert_eq!((count("allocations"), count("waits")), (blocks, waits + 2));
        assert!(workspace.stats().peak_live_bytes <= BUDGET);
        Ok(())
    });
}
