//! A view, or a slice of the elements, outlives the scope of its array.

use ndspace::prelude::*;

fn transposed(workspace: &Workspace) -> Result<f32> {
    let view = {
        let scope = workspace.enter();
        let view = Array::ones_in([4, 4], &scope)?.t().slice(0, 1..)?; //~ E0597
        #[cfg(not(escape))]
        let view = view.detach()?;
        view
    };
    view.sum()
}

fn elements(scope: &Scope) -> Result<f32> {
    let array = Array::ones_in([4], scope)?;
    let elements = array.as_slice()?;
    #[cfg(escape)]
    drop(array); //~ E0505
    Ok(elements[0])
}
