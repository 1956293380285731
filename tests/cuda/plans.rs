//! Plans and reports on a device.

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
