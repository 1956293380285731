use ndspace::prelude::*;

use crate::assert_steady;

/// The bits of a gradient that passes through each op along an axis, on that many threads.
fn bits(threads: usize) -> Result<Vec<u32>> {
    ndspace::set_threads(threads);
    let data = Array::<f32>::rand([251, 100], &mut Rng::seed(0))?;
    let (workspace, mut bits) = (Workspace::new(&Config::planned())?, Vec::new());
    assert_steady(&mut || {
        workspace.scoped(|scope| {
            let (rng, x) = (
                &mut Rng::seed(1),
                Tape::eval(scope).watch(&data.within(scope)),
            );
            let drawn = x.value().multinomial(100, Replacement::With, rng)?;
            let few = x
                .value()
                .slice(0, ..2)?
                .multinomial(3, Replacement::Without, rng)?;
            let y = x.scatter_add(1, &drawn, &x.gather(1, &drawn)?.cumsum(1)?)?;
            let (y, _) = y.roll(1, 7)?.topk(1, 4, SortOrder::Descending)?;
            let y = y
                .sort(0, SortOrder::Ascending)?
                .pad([[0, 0], [1, 0]], 0.0)?;
            let scale = Array::eye_in(5, scope)? + Array::linspace_in(0.0, 1.0, 5, scope)?;
            let y = y.matmul(&x.tape().input(&scale))? + Array::arange_in(0.0, 5.0, 1.0, scope)?;
            let [dx] = y.logsumexp(1)?.sum()?.gradients([&x])?;
            bits.clear();
            bits.extend(dx.iter()?.map(f32::to_bits).chain(few.iter()?));
            Ok(())
        })
    })?;
    Ok(bits)
}

pub fn same_bits() -> Result<()> {
    assert!(bits(1)? == bits(2)?);
    ndspace::set_threads(0);
    Ok(())
}
