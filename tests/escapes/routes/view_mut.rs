//! An array is shared while a mutable view writes to it.

use ndspace::prelude::*;

fn aliased(mut array: Array<'_>) -> Result<()> {
    let mut view = array.view_mut()?;
    #[cfg(escape)]
    let shared = array.clone(); //~ E0502
    view.assign(1.0)
}
