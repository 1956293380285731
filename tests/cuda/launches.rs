//! How many blocks and launches the ops take, from the simulated driver's trace.

use ndspace::{Element, optim::Moments, prelude::*};
use ndspace_array::raw;

use crate::support::*;

const LARGE: usize = 1 << 24;
const ENOUGH_BLOCKS: usize = 256;

type Op = fn(&Array<'static>) -> Result<()>;

fn per_column<T: Element>(x: &Array<'static>) -> Result<Array<'static, T>> {
    zeros(x, &x.shape()[1..])
}

fn zeros<T: Element>(x: &Array<'static>, shape: &[usize]) -> Result<Array<'static, T>> {
    let one = Array::<T>::zeros([])?.to_device(&x.device())?;
    one.broadcast_to(shape)?.copy()
}

/// Each op on a matrix, and the kernels that read or write all of that.
const OPS: &[(&[&str], Op)] = &[
    (&["map"], |x| x.exp().map(drop)),
    (&["map"], |x| x.add(per_column::<f32>(x)?).map(drop)),
    (&["select"], |x| x.t().copy().map(drop)),
    (&["compare", "select"], |x| {
        x.less(1.0)?.select(x, 0.0).map(drop)
    }),
    (&["cast"], |x| x.cast::<u8>().map(drop)),
    (&["fuse"], |x| Array::fuse([x], |[x]| x.exp() * x).map(drop)),
    (&["fuse_long"], |x| {
        let scope = Workspace::new(&Config::learning().on(&x.device()))?.enter();
        let x = Tape::eval(&scope).watch(x);
        let y = Var::fuse([&x], |[x]| (0..40).fold(x, |y, _| (y * x).sin()))?;
        y.sum()?.gradients([&x]).map(drop)
    }),
    (&["dropout"], |x| raw::dropout(x, 0.5, 0).map(drop)),
    (&["relu_with_mask", "zero_masked"], |x| {
        raw::relu_grad(&raw::relu_with_mask(x.clone())?.1, x.clone()).map(drop)
    }),
    (&["pack_mask", "unpack_mask"], |x| {
        raw::unpack_mask(&raw::pack_mask(&x.less(1.0)?)?, x.shape()).map(drop)
    }),
    (&["roll"], |x| x.roll(1, 1).and(x.roll(0, 1)).map(drop)),
    (&["fold"], |x| x.max().map(drop)),
    (&["fold"], |x| x.dot(x).map(drop)),
    (&["reduce"], |x| x.sum_axis(0).map(drop)),
    (&["reduce"], |x| x.max_axis(1).map(drop)),
    (&["reduce", "map"], |x| x.var_axis(0, 0).map(drop)),
    (&["arg_reduce"], |x| x.argmax(0).map(drop)),
    (&["arg_reduce"], |x| x.argmin(1).map(drop)),
    (&["arg_reduce"], |x| x.cast::<f64>()?.argmax(0).map(drop)),
    (&["cumsum"], |x| x.cumsum(0).map(drop)),
    (&["cumsum"], |x| x.cumsum(1).map(drop)),
    (&["softmax"], |x| x.softmax(0).map(drop)),
    (&["softmax"], |x| x.log_softmax(1).map(drop)),
    (&["cross_entropy"], |x| {
        raw::cross_entropy(x, &zeros(x, &x.shape()[..1])?, true).map(drop)
    }),
    (&["loss_fold", "loss_gradient"], |x| {
        let scope = Workspace::new(&Config::learning().on(&x.device()))?.enter();
        let (labels, x) = (zeros(x, &x.shape()[..1])?, Tape::eval(&scope).watch(x));
        let options = CrossEntropyOptions::new().label_smoothing(0.1);
        x.cross_entropy_with(&labels, &options)?
            .gradients([&x])
            .map(drop)
    }),
    (&["layer_norm"], |x| {
        x.layer_norm(&per_column(x)?, &per_column(x)?, 0.0)
            .map(drop)
    }),
    (&["layer_norm_grad", "layer_norm_param_grads"], |x| {
        raw::layer_norm_grad([x, &per_column(x)?, x], 0.0).map(drop)
    }),
    (&["centred_affine"], |x| {
        raw::centred_affine(x, [&per_column(x)?; 3], None).map(drop)
    }),
    (&["centred_dots"], |x| {
        x.rms_norm(&per_column(x)?, 0.0).map(drop)
    }),
    (&["sort_runs", "gather_along"], |x| {
        x.sort(1, SortOrder::Ascending).map(drop)
    }),
    (&["sort_runs"], |x| {
        x.topk(0, 1, SortOrder::Descending).map(drop)
    }),
    (&["check_weights"], |x| {
        x.multinomial(0, Replacement::With, &mut Rng::seed(0))
            .map(drop)
    }),
    (&["rotary"], |x| {
        let half = x.shape()[1].div_ceil(2);
        let angles = zeros::<f32>(x, &[half])?;
        zeros(x, &[x.shape()[0], 2 * half])?
            .rotary(&angles, &angles)
            .map(drop)
    }),
    (&["gather"], |x| x.take(1, &per_column(x)?).map(drop)),
    (&["scatter"], |x| {
        raw::scatter_add(&mut x.copy()?, 1, &per_column(x)?, x)
    }),
    (&["scatter"], |x| {
        x.scatter_add(0, &zeros(x, x.shape())?, x).map(drop)
    }),
    (&["scatter"], |x| {
        let (bins, values) = (zeros::<f32>(x, &[1000])?, x.reshape([x.len()])?);
        bins.scatter_add(0, &zeros(x, &[x.len()])?, &values)
            .map(drop)
    }),
    (&["squares"], |x| {
        raw::sum_of_squares([x].into_iter()).map(drop)
    }),
    (&["scale"], |x| raw::scale_gradient(&mut x.copy()?, 0.5)),
    (&["adam"], |x| train(x, |model| Adam::new(model, 0.1))),
    (&["adam_8bit"], |x| {
        train(x, |model| Adam::with_moments(model, 0.1, Moments::EightBit))
    }),
    (&["momentum"], |x| {
        train(x, |model| Sgd::with_momentum(model, 0.1, 0.9))
    }),
];

fn train<O: Optimizer>(x: &Array<'static>, optimizer: fn(&Param) -> Result<O>) -> Result<()> {
    let mut model = Param::new(x.clone());
    let mut grads = Grads::new(&model)?;
    Workspace::new(&Config::learning().on(&x.device()))?
        .scoped(|scope| Tape::train(scope).param(&model).sum()?.backward(&mut grads))?;
    optimizer(&model)?.step(&mut model, &mut grads)
}

/// Whether `launch` is of the kernel `name`, or of one of its variants or first passes.
fn is_of(launch: &Launch, name: &str) -> bool {
    let (kernel, _dtype) = launch.kernel.rsplit_once('_').unwrap();
    let variants = ["", "_parts", "_lanes", "_picks", "_bins"];
    (kernel.strip_prefix(name)).is_some_and(|rest| variants.contains(&rest))
}

#[test]
fn every_op_on_16_million_elements_fills_the_chip_in_any_shape() {
    simulated().dry().run(|| {
        let one = Array::<f32>::ones([1])?.to_device(&Device::cuda(0)?)?;
        for cols in [1, 3, 33, 100, 1000, 4096, 6000, 50_257, 1 << 20, LARGE] {
            let x = one.broadcast_to([LARGE.div_ceil(cols), cols])?.copy()?;
            for (number, (kernels, op)) in OPS.iter().enumerate() {
                let launches = trace(|| op(&x))?.launches;
                // A later launch of the same kernel may only combine the blocks' results.
                let fills = |name: &String| {
                    (launches.iter()).any(|it| it.kernel == *name && it.blocks() >= ENOUGH_BLOCKS)
                };
                for kernel in *kernels {
                    let mut passes = launches.iter().filter(|it| is_of(it, kernel)).peekable();
                    assert!(
                        passes.peek().is_some() && passes.all(|it| fills(&it.kernel)),
                        "op {number} on {:?}: {kernel} in {launches:?}",
                        x.shape()
                    );
                }
            }
        }
        Ok(())
    });
}

#[test]
fn a_step_of_the_mlp_takes_few_launches() {
    // `CONTRIBUTING.md` has these figures.
    for (process, most) in [(simulated().dry(), 18), (with_cublas().dry(), 20)] {
        process.run(|| {
            let device = &Device::cuda(0)?;
            let init = &mut Init::new(0, device);
            let mut model = Sequential::new()
                .then(Linear::new(784, 256, init)?)
                .then(Relu)
                .then(Linear::new(256, 128, init)?)
                .then(Relu)
                .then(Linear::new(128, 10, init)?);
            let (mut grads, mut adam) = (Grads::new(&model)?, Adam::new(&model, 1e-3)?);
            let x = Array::<f32>::ones([128, 784])?.to_device(device)?;
            let labels = zeros::<u32>(&x, &[128])?;
            let workspace = Workspace::new(&Config::learning().on(device))?;
            let step = trace(|| {
                workspace.scoped(|scope| {
                    let logits = model.forward(&Tape::train(scope).input(&x))?;
                    logits.cross_entropy(&labels)?.backward(&mut grads)
                })?;
                adam.step(&mut model, &mut grads)?;
                device.synchronize()
            })?;
            let names = Vec::from_iter(step.launches.iter().map(|launch| &launch.kernel));
            let launches = names.len() + step.cublas.len();
            assert!(launches <= most, "{launches}: {names:?}");
            Ok(())
        });
    }
}

#[test]
fn small_tensors_share_launches_and_clipping_waits_once() {
    simulated().run(|| {
        let device = &Device::cuda(0)?;
        let param = |len| Ok(Param::new(Array::<f32>::ones([len])?.to_device(device)?));
        let mut model = (1..=40).map(param).collect::<Result<Vec<_>>>()?;
        let mut grads = Grads::new(&model)?;
        let optimizers: [(_, Box<dyn Optimizer>); 3] = [
            ("adam_f32", Box::new(Adam::new(&model, 0.1)?)),
            ("sgd_f32", Box::new(Sgd::new(&model, 0.1)?)),
            (
                "momentum_f32",
                Box::new(Sgd::with_momentum(&model, 0.1, 0.9)?),
            ),
        ];
        let workspace = Workspace::new(&Config::learning().on(device))?;
        for (kernel, mut optimizer) in optimizers {
            workspace.scoped(|scope| {
                let all = Vec::from_iter(model.iter().map(|it| Tape::train(scope).param(it)));
                Var::concat(0, &all)?.sum()?.backward(&mut grads)
            })?;
            let waits = count("waits");
            let step = trace(|| {
                assert_eq!(grads.clip_norm(1.0)?, 820f32.sqrt());
                optimizer.step(&mut model, &mut grads)?;
                assert_eq!(count("waits"), waits + 1);
                device.synchronize()
            })?;
            let names = Vec::from_iter(step.launches.iter().map(|launch| &launch.kernel));
            // A launch takes 32 tensors.
            let norm = ["squares_f32", "reduce_f64"];
            assert_eq!(names, [norm, norm, ["scale_f32"; 2], [kernel; 2]].concat());
        }
        Ok(())
    });
}

#[test]
fn an_update_that_waits_is_launched_before_its_memory_is_read_or_freed() {
    simulated().run(|| {
        let device = &Device::cuda(0)?;
        let mut x = Array::<f32>::ones([5])?.to_device(device)?;
        assert!(
            trace(|| raw::scale_gradient(&mut x, 2.0))?
                .launches
                .is_empty()
        );
        let read = std::thread::scope(|threads| threads.spawn(|| x.to_vec()).join());
        assert_eq!(read.unwrap()?, [2.0; 5]);
        raw::scale_gradient(&mut x, 2.0)?;
        let freeing = trace(|| {
            drop(x);
            Ok(())
        })?;
        assert_eq!(freeing.launches.len(), 1);
        device.synchronize()
    });
}

#[test]
fn a_fused_expression_takes_one_launch_and_no_temporary() {
    simulated().run(|| {
        let scope = Workspace::new(&Config::strict(1 << 16).on(&Device::cuda(0)?))?.enter();
        let (x, row) = (
            Array::full_in([8, 64], 2.0f32, &scope)?,
            Array::ones_in([64], &scope)?,
        );
        let before = scope.workspace().stats().peak_live_bytes;
        let fused = trace(|| {
            let y = Array::fuse([&x, &row], |[x, row]| ((x + row) * x - 2.0).sqrt())?;
            y.to_vec().map(|values| assert_eq!(values, [2.0; 512]))
        })?;
        assert!(
            matches!(&fused.launches[..], [only] if only.kernel == "fuse_f32"),
            "{fused:?}"
        );
        assert_eq!(scope.workspace().stats().peak_live_bytes, before + 2048);
        Ok(())
    });
}
