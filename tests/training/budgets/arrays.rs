//! Ops along an axis are computed again as any other op is.

use ndspace::prelude::*;

use super::sweep;

#[test]
fn ops_along_an_axis_get_the_same_bits_under_every_budget() -> Result<()> {
    let model = || Linear::new(64, 64, &mut Init::new(0, &Device::cpu()));
    sweep(&[1.3, 0.5], model, |layer, tape, _| {
        let at = Array::from_fn_in([64, 64], |i| (i * i % 61) as u32, tape.scope())?;
        let mut x = layer.forward(&tape.input(&at.cast()?))?;
        for axis in [0, 1].repeat(4) {
            x = x.sort(axis, SortOrder::Descending)?.into_sin()?;
            x = x.gather(axis, &at)?.into_sin()?;
            x = x.scatter_add(axis, &at, &x)?.into_sin()?;
            x = x.cumsum(axis)?.then(|x| x.roll(axis, 3))?.into_sin()?;
            x = x.sub(&x.logsumexp(axis)?)?;
            x = x.pad([[1, 0], [0, 0]], 0.5)?.slice(0, ..64)?.sin()?;
        }
        x.topk(1, 3, SortOrder::Descending)?.0.sum()
    })
}

#[test]
fn ops_that_save_a_mask_or_their_input_get_the_same_bits() -> Result<()> {
    let model = || Init::new(0, &Device::cpu()).normal([64, 64], 1.0);
    sweep(&[1.3, 0.6], model, |param, tape, _| {
        let mut x = tape.param(param);
        for _ in 0..24 {
            x = x.clamp(-0.9, 0.9)?.then(|x| x.pow(3.0))?;
            x = Var::select(&x.greater(0.1)?, &x, &x.cos()?)?.into_sin()?;
        }
        x.sum()
    })
}
