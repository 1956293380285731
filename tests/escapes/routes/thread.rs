//! An array goes to a thread that may outlive its scope.

use ndspace::prelude::*;

fn spawned(ring: &Workspace) -> Result<()> {
    let scope = ring.enter();
    let batch = Array::<f32>::ones_in([4], &scope)?; //~ E0597
    #[cfg(not(escape))]
    let batch = batch.lease()?;
    std::thread::spawn(move || batch.sum());
    Ok(())
}
