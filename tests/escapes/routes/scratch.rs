//! The guard closes under a scratch slice.

use ndspace::prelude::*;

fn outlived(workspace: &Workspace) -> Result<()> {
    let scope = workspace.enter();
    let unused = scope.scratch(4, 0u8)?;
    #[cfg(not(escape))]
    drop(unused);
    drop(scope); //~ E0505
    Ok(())
}

fn with_a_destructor(scope: &Scope) {
    #[cfg(escape)]
    scope.scratch_with(4, |_| String::new()); //~ E0277
    scope.scratch_with(4, |_| "");
}
