//! The guard closes while an array lives that is never used again, but still has to be dropped.

use ndspace::prelude::*;

fn dropped_early(workspace: &Workspace) -> Result<()> {
    let scope = workspace.enter();
    let unused = Array::<f32>::zeros_in([4], &scope)?;
    #[cfg(not(escape))]
    drop(unused);
    drop(scope); //~ E0505
    Ok(())
}

fn declared_first(workspace: &Workspace) -> Result<()> {
    #[cfg(escape)]
    let unused;
    let scope = workspace.enter();
    #[cfg(not(escape))]
    let unused;
    unused = Array::<f32>::zeros_in([4], &scope)?; //~ E0597
    Ok(())
}
