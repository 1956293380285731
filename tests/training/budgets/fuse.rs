//! Fused expressions are computed again as any other op is.

use ndspace::prelude::*;

use super::sweep;

#[test]
fn fused_ops_get_the_same_bits_under_every_budget() -> Result<()> {
    let model = || Linear::new(64, 64, &mut Init::new(0, &Device::cpu()));
    sweep(&[1.3, 0.5, 0.3], model, |layer, tape, _| {
        let target = Array::from_fn_in([256, 64], |i| (i % 7) as f32 / 7.0, tape.scope())?;
        let mut x = layer.forward(&tape.input(&target))?;
        let first_row = x.index(0, 0)?;
        for _ in 0..20 {
            x = Var::fuse([&x, &first_row], |[x, row]| x + (x * row).tanh() * 0.1)?;
            x = x.leaky_relu(0.9)?;
        }
        Ok(x.huber(&target, 0.5)? + x.binary_cross_entropy_with_logits(&target)?)
    })
}
