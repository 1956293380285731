//! Mistakes with devices give errors that name the remedy.

use ndspace::prelude::*;

use crate::support::*;

#[test]
fn model_and_batch_on_different_devices_are_an_error() {
    simulated().run(|| {
        let (first, second, kind) = (&Device::cuda(0)?, &Device::cuda(1)?, ErrorKind::Device);
        let model = Linear::new(2, 2, &mut Init::new(0, first))?;
        let host = Array::<f32>::ones([2, 2])?;
        let (x, other) = (host.to_device(first)?, host.to_device(second)?);
        let scope = Workspace::new(&Config::learning().on(first))?.enter();
        let forward = model.forward(&Tape::train(&scope).input(&host));
        fails(forward, kind, &["linear", "cpu", "cuda:0", "to_device"]);
        fails(
            x.matmul(&other),
            kind,
            &["matmul", "cuda:0", "cuda:1", "to_device"],
        );
        fails(host.add(&x), kind, &["add", "cpu", "cuda:0", "to_device"]);
        fails(x.clone().assign(&host), kind, &["assign", "cpu", "cuda:0"]);
        fails(
            x.take(0, &Array::zeros([1])?),
            kind,
            &["take", "cpu", "cuda:0"],
        );
        fails(
            other.leverage_to(&scope),
            kind,
            &["leverage_to", "cuda:0", "cuda:1", "to_device"],
        );
        fails(
            host.within(&scope).relu(),
            kind,
            &["relu", "cpu", "cuda:0", "Config::on"],
        );
        let mut loader = Loader::new(other, 1, first)?;
        fails(loader.epoch(0).next().unwrap(), kind, &["cuda:0", "cuda:1"]);
        model
            .forward(&Tape::train(&scope).input(&host.to_device_in(&scope)?))
            .map(drop)
    });
}

#[test]
fn the_host_cannot_borrow_device_data() {
    simulated().run(|| {
        let mut x = Array::<f32>::ones([3])?.to_device(&Device::cuda(0)?)?;
        let (kind, facts) = (ErrorKind::Device, &["cuda:0", "to_device"]);
        fails(x.as_slice(), kind, facts);
        fails(x.as_slice_mut(), kind, facts);
        fails(x.view_mut()?.as_slice_mut(), kind, facts);
        fails(x.iter().map(drop), kind, facts);
        fails(x.map(|v| v + 1.0), kind, facts);
        assert_eq!(x.to_vec()?, [1.0; 3]);
        Ok(())
    });
}

#[test]
fn a_bad_label_is_reported_once_at_the_next_read_and_spares_the_model() {
    simulated().run(|| {
        let device = &Device::cuda(0)?;
        let mut model = Linear::new(2, 3, &mut Init::new(0, device))?;
        let (mut grads, mut adam) = (Grads::new(&model)?, Adam::new(&model, 0.1)?);
        let scope = Workspace::new(&Config::strict(1 << 16).on(device))?.enter();
        let (x, labels) = (
            Array::ones_in([2, 2], &scope)?,
            Array::from_slice_in([2], &[1, u32::MAX], &scope)?,
        );
        let waits = count("waits");
        model
            .forward(&Tape::train(&scope).input(&x))?
            .cross_entropy(&labels)?
            .backward(&mut grads)?;
        adam.step(&mut model, &mut grads)?;
        assert_eq!(count("waits"), waits);
        fails(
            x.sum(),
            ErrorKind::Index,
            &[
                "cross_entropy",
                "4294967295",
                "row 1",
                "3 classes",
                "cuda:0",
            ],
        );
        assert!(
            model
                .forward(&Tape::eval(&scope).input(&x))?
                .sum()?
                .item()?
                .is_finite()
        );
        Ok(())
    });
}

#[test]
fn a_bad_index_is_reported_and_touches_nothing() {
    simulated().run(|| {
        let device = &Device::cuda(0)?;
        let mut x = Array::<f32>::ones([3, 2])?.to_device(device)?;
        let indices = Array::from_slice([2], &[2, 3])?.to_device(device)?;
        let (taken, facts) = (
            x.take(0, &indices)?,
            &["take", "index 3", "position 1", "length 3"],
        );
        fails(taken.to_vec(), ErrorKind::Index, facts);
        assert_eq!(taken.to_vec()?, [1.0, 1.0, 0.0, 0.0]);
        ndspace_array::raw::scatter_add(&mut x, 0, &indices, &(taken + 1.0))?;
        fails(device.synchronize(), ErrorKind::Index, facts);
        assert_eq!(x.sum()?, 10.0);
        fails(
            x.slice(0, ..0)?.take(0, &indices)?.sum(),
            ErrorKind::Index,
            &["length 0"],
        );
        Ok(())
    });
}
