//! A scope's array is swapped into a variable that outlives the scope.

use ndspace::prelude::*;

fn swapped(state: &mut Array<'static>, workspace: &Workspace) -> Result<()> {
    let scope = workspace.enter();
    let mut next = Array::ones_in([4], &scope)?; //~ E0597
    #[cfg(not(escape))]
    let mut next = next.detach()?;
    std::mem::swap(state, &mut next);
    Ok(())
}
