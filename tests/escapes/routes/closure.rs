//! An array leaves the closure of `scoped`, as its result or through a capture.

use ndspace::prelude::*;

fn as_the_result(workspace: &Workspace) -> Result<f32> {
    let array = workspace.scoped(|scope| {
        let array = Array::zeros_in([4], scope)?;
        #[cfg(not(escape))]
        let array = array.detach()?;
        Ok(array) //~ lifetime may not live long enough
    })?;
    array.sum()
}

fn through_a_capture(workspace: &Workspace) -> Result<usize> {
    let mut kept: Vec<Array<'_>> = Vec::new();
    workspace.scoped(|scope| {
        let array = Array::zeros_in([4], scope)?;
        #[cfg(not(escape))]
        let array = array.detach()?;
        kept.push(array); //~ E0521
        Ok(())
    })?;
    Ok(kept.len())
}
