//! An array is leveraged to a scope that closes before it is used.

use ndspace::prelude::*;

fn leveraged(array: Array<'static>, workspace: &Workspace) -> Result<f32> {
    let scope = workspace.enter();
    let moved = array.leverage_to(&scope)?;
    #[cfg(escape)]
    drop(scope); //~ E0505
    moved.sum()
}
