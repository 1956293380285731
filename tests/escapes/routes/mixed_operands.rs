//! A result borrows the shorter of its operands' scopes, on either side.

use ndspace::prelude::*;

fn on_the_right(weights: Array<'static>, workspace: &Workspace) -> Result<f32> {
    let product = {
        let scope = workspace.enter();
        let product = weights.matmul(&Array::ones_in([4, 4], &scope)?)?; //~ E0597
        #[cfg(not(escape))]
        let product = product.detach()?;
        product
    };
    product.sum()
}

fn on_the_left(outer: &Scope, workspace: &Workspace) -> Result<f32> {
    let sum = {
        let inner = workspace.enter();
        let short = Array::<f32>::ones_in([4], &inner)?; //~ E0597
        let sum = &short + &Array::<f32>::ones_in([4], outer)?;
        #[cfg(not(escape))]
        let sum = sum.leverage_to(outer)?;
        sum
    };
    sum.sum()
}
