//! A heap array that was given a scope as its home outlives that scope.

use ndspace::prelude::*;

fn rehomed(weights: Array<'static>, workspace: &Workspace) -> Result<f32> {
    let homed = {
        let scope = workspace.enter();
        let homed = weights.within(&scope); //~ E0597
        #[cfg(not(escape))]
        let homed = homed.detach()?;
        homed
    };
    homed.relu()?.sum()
}

fn not_laundered(outer: &Scope, workspace: &Workspace) -> Result<f32> {
    let homed = {
        let inner = workspace.enter();
        let homed = Array::ones_in([4], &inner)?.within(outer); //~ E0597
        #[cfg(not(escape))]
        let homed = homed.leverage_to(outer)?;
        homed
    };
    homed.sum()
}
