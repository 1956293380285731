//! An array is returned from the function that holds its guard.

use ndspace::prelude::*;

fn result<'a>(workspace: &'a Workspace) -> Result<Array<'a>> {
    let scope = workspace.enter();
    let array = Array::zeros_in([4], &scope)?;
    #[cfg(not(escape))]
    let array = array.detach()?;
    Ok(array) //~ E0515
}
