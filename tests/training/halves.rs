//! Frozen weights in 16 bits.

use ndspace::{Element, Process, bf16, f16};

use super::*;

const HALVES: [DType; 2] = [DType::F16, DType::BF16];

#[track_caller]
pub fn assert_near(got: &Array<'_>, want: &Array<'_>, tolerance: f32) {
    assert_eq!(got.shape(), want.shape());
    let error = (got - want).abs().unwrap().max().unwrap();
    assert!(error <= tolerance, "they differ by {error}");
}

/// The layer in `dtype`, and one in `f32` with the same rounded weight.
fn rounded(mut layer: Linear, dtype: DType) -> Result<[Linear; 2]> {
    layer.weight.freeze_as(dtype)?;
    let mut wide = layer.clone();
    wide.weight.freeze_as(DType::F32)?;
    Ok([layer, wide])
}

#[test]
fn a_linear_layer_computes_as_with_the_widened_weight() -> Result<()> {
    let (init, rng) = (&mut Init::new(0, &Device::cpu()), &mut Rng::seed(1));
    for (dtype, new) in HALVES
        .into_iter()
        .flat_map(|dtype| [Linear::new, Linear::new_transposed].map(|new| (dtype, new)))
    {
        let layers = rounded(new(70, 90, init)?, dtype)?;
        for shape in [&[70][..], &[3, 70], &[2, 20, 70]] {
            let (x, scope) = (Array::randn(shape, rng)?, scope());
            let [got, want] = layers.each_ref().map(|layer| {
                let (x, mut grads) = (Tape::train(&scope).watch(&x), Grads::new(layer)?);
                let y = layer.forward(&x)?;
                let [dx] = y.sin()?.sum()?.backward_with(&mut grads, [&x])?;
                let bias = grads.get(layer.bias.as_ref().unwrap()).unwrap();
                Result::<_>::Ok([y.value().detach()?, dx.detach()?, bias.detach()?])
            });
            for (got, want) in got?.iter().zip(&want?) {
                assert_near(got, want, 1e-4);
            }
        }
    }
    Ok(())
}

#[test]
fn a_transposed_layer_gets_the_transposed_gradient() -> Result<()> {
    let transposed = Linear::new_transposed(5, 3, &mut Init::new(0, &Device::cpu()))?;
    let weight = Param::new(transposed.weight.value().t().copy()?.detach()?);
    let usual = Linear::from_params(weight, transposed.bias.clone());
    let (x, scope) = (Array::randn([2, 4, 5], &mut Rng::seed(0))?, scope());
    let [got, want] = [&transposed, &usual].map(|layer| {
        let mut grads = Grads::new(layer)?;
        let y = layer.forward(&Tape::train(&scope).input(&x))?;
        y.square()?.sum()?.backward(&mut grads)?;
        grads.get(&layer.weight).unwrap().detach()
    });
    assert_near(&got?.t(), &want?, 1e-5);
    Ok(())
}

#[test]
fn a_tied_embedding_is_never_widened_whole() -> Result<()> {
    for dtype in HALVES {
        let mut table = Embedding::new(4000, 64, &mut Init::new(0, &Device::cpu()))?;
        table.weight.freeze_as(dtype)?;
        let wide = table.weight.clone().value().detach()?;
        let ids = Array::from_slice([1, 2], &[3999u32, 7])?;
        let workspace = Workspace::new(&Config::strict(200 << 10))?;
        workspace.record();
        workspace.scoped(|scope| {
            let rows = table.forward(Tape::train(scope), &ids)?;
            assert_eq!(*rows.value(), wide.take(0, &ids)?);
            let x = rows.tape().watch(rows.value());
            let logits = table.logits(&x)?;
            assert_near(
                logits.value(),
                &x.value().detach()?.matmul(&wide.t())?,
                1e-4,
            );
            let [dx] = logits.sum()?.gradients([&x])?;
            assert_near(&dx.index(0, 0)?.index(0, 1)?, &wide.sum_axis(0)?, 1e-2);
            Ok(())
        })?;
        let counted =
            |table: &Embedding, recording| Process::new().model(table).describe(recording);
        let recording = counted(&table, workspace.take_recording()?);
        assert_eq!(recording.footprint().parameters, Some(4000 * 64 * 2));
        // Asking for the value makes the copy that the layer did without.
        assert_eq!(*table.weight.value(), wide);
        let recording = counted(&table, recording);
        assert_eq!(recording.footprint().parameters, Some(4000 * 64 * 6));

        let (scope, past) = (scope(), Array::full([1], 4000u32)?);
        let result = table.forward(Tape::eval(&scope), &past);
        assert_fails(result, ErrorKind::Index, &["4000"]);
    }
    Ok(())
}

#[test]
fn a_model_narrows_only_what_its_layers_widen() -> Result<()> {
    let init = &mut Init::new(0, &Device::cpu());
    let mut model = Sequential::new()
        .then(Linear::new(2, 2, init)?)
        .then(Conv2d::new(1, 1, 1, ConvOptions::new(), init)?);
    model.freeze_as(DType::F16)?;
    let mut found = Vec::new();
    model.visit(Name::ROOT, &mut |_, param| {
        assert!(!param.is_trainable());
        found.push(param.dtype());
    });
    assert_eq!(found, [DType::F16, DType::F32, DType::F32, DType::F32]);
    Ok(())
}

#[test]
fn a_parameter_in_16_bits_keeps_its_interface() -> Result<()> {
    let mut param = Param::new(Array::full([2, 3], 1.0f32 + 1.0 / 256.0)?);
    param.freeze_as(DType::BF16)?;
    assert_eq!(format!("{param:?}"), "Param(shape=[2, 3], frozen as bf16)");
    assert_eq!(param.value().to_vec()?, [1.0; 6]);
    param.assign(257.0)?;
    assert_eq!((param.dtype(), param.value().sum()?), (DType::BF16, 1536.0));
    assert_fails(param.assign(Array::ones([4])?), ErrorKind::Shape, &["[4]"]);
    assert_fails(param.view_mut(), ErrorKind::Argument, &["bf16", "assign"]);
    assert_fails(param.freeze_as(DType::U8), ErrorKind::Argument, &["u8"]);
    param.unfreeze();
    assert_eq!((param.dtype(), param.is_trainable()), (DType::F32, true));
    assert_eq!(param.value().to_vec()?, [256.0; 6]);

    let mut double = Param::new(Array::<f64>::ones([2])?);
    assert_fails(double.freeze_as(DType::F16), ErrorKind::Argument, &["f64"]);
    assert!(double.is_trainable());

    // It would not fit any memory, were it written out.
    let mut blank = Param::new(Array::full([], 2.0f32)?.broadcast_to([1 << 24, 1 << 24])?);
    blank.freeze_as(DType::F16)?;
    assert_eq!(blank.stored().downcast::<f16>()?.get([9, 9])?.to_f32(), 2.0);
    Ok(())
}

#[test]
fn casts_round_to_the_nearest_even_and_arrays_move_their_bits() -> Result<()> {
    let x = Array::from_slice([6], &[2049.0f32, 2051.0, 65519.0, 65520.0, 4e-8, -1e-8])?;
    let want = [2048.0, 2052.0, 65504.0, f32::INFINITY, 0.5f32.powi(24), 0.0];
    assert_eq!(x.cast::<f16>()?.cast::<f32>()?.to_vec()?, want);
    let x = Array::from_slice([3], &[257i64, 259, -3])?.cast::<bf16>()?;
    assert_eq!(x.cast::<i32>()?.to_vec()?, [256, 260, -3]);
    assert_eq!(x.to_string(), x.cast::<f32>()?.to_string());

    fn moves<T: Element>() -> Result<()> {
        let mut x = Array::from_fn([3, 400], |i| (i as u32 % 100).cast::<T>())?;
        assert_eq!(x.t().copy()?.cast::<f32>()?, x.cast::<f32>()?.t());
        assert_eq!(x.less(T::ONE)?.cast::<u32>()?.sum()?, 12);
        x.view_mut()?.index(0, 1)?.assign(T::from_f64(-0.0))?;
        assert!(x.get([1, 399])?.to_f64().is_sign_negative());
        let result = Array::<f64>::ones([3])?.matmul_widened(&x);
        assert_fails(result, ErrorKind::Argument, &["f64", "f16", "cast"]);
        Ok(())
    }
    moves::<f16>().and(moves::<bf16>())
}

#[test]
fn a_stack_of_matrices_is_widened_too() -> Result<()> {
    let rng = &mut Rng::seed(0);
    let a = Array::<f32>::randn([2, 3, 4, 5], rng)?;
    let b = Array::<f32>::randn([3, 6, 5], rng)?.cast::<bf16>()?;
    let b = b.swap_axes(1, 2)?.slice_step(2, .., -1)?;
    assert_near(&a.matmul_widened(&b)?, &a.matmul(&b.cast()?)?, 1e-5);
    Ok(())
}

#[test]
fn replicas_share_a_weight_without_widening_it() -> Result<()> {
    let layer = |seed| {
        let mut layer = Linear::new(600, 500, &mut Init::new(seed, &Device::cpu()))?;
        layer.weight.freeze_as(DType::BF16).map(|()| layer)
    };
    let weights = parallel::threads(2, |replica| {
        let mut layer = layer(replica.rank() as u64)?;
        replica.broadcast(&mut layer)?;
        layer.weight.stored().downcast::<bf16>()
    })?;
    assert!(weights[1] == layer(0)?.weight.stored().downcast::<bf16>()?);
    Ok(())
}
