//! The ops of layers and losses, by their names.

use ndspace::prelude::*;

pub fn compute<'s, T: Float>(
    op: &str,
    inputs: &[Var<'s, T>],
    settings: &[f64],
) -> Result<Var<'s, T>> {
    let (x, size) = (&inputs[0], |at: usize| settings[at] as usize);
    let pair = |at: usize| [size(at), size(at + 1)];
    let window = || PoolOptions::new(pair(0)).stride(pair(2)).padding(pair(4));
    let conv = || {
        let options = ConvOptions::new().stride(pair(0)).padding(pair(2));
        options.dilation(pair(4)).groups(size(6))
    };
    match op {
        "linear" => x.linear(&inputs[1], inputs.get(2)),
        "huber" => x.huber(inputs[1].value(), T::from_f64(settings[0])),
        "layer_norm" => x.layer_norm(&inputs[1], &inputs[2], settings[0]),
        "batch_norm" => Ok(x.batch_norm(&inputs[1], &inputs[2], settings[0])?.0),
        "batch_norm_by" => {
            let statistics = [inputs[3].value(), inputs[4].value()];
            x.batch_norm_by(statistics, &inputs[1], &inputs[2], settings[0])
        }
        "conv1d" => x.conv1d(&inputs[1], inputs.get(2), conv()),
        "conv2d" => x.conv2d(&inputs[1], inputs.get(2), conv()),
        "conv_transpose2d" => x.conv_transpose2d(&inputs[1], inputs.get(2), conv(), pair(7)),
        "upsample_nearest2d" => x.upsample_nearest2d(pair(0)),
        "max_pool2d" => x.max_pool2d(window()),
        "avg_pool2d" => x.avg_pool2d(window()),
        "rms_norm" => x.rms_norm(&inputs[1], settings[0]),
        "group_norm" => x.group_norm(size(1), &inputs[1], &inputs[2], settings[0]),
        "attention" => {
            let mask = if size(0) == 1 {
                Mask::Causal
            } else {
                Mask::None
            };
            x.attention(&inputs[1], &inputs[2], mask)
        }
        "cross_entropy" => {
            let mut options = CrossEntropyOptions::new()
                .ignore(size(0) as u32)
                .label_smoothing(settings[1]);
            if let Some(weights) = inputs.get(2) {
                options = options.class_weights(weights.value());
            }
            x.cross_entropy_with(&inputs[1].value().cast()?, &options)
        }
        _ => panic!("there is no op {op}"),
    }
}
