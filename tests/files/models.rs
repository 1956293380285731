use std::fs;

use ndspace::{
    checkpoint::{load_model, load_model_in_place, save_model},
    files::Safetensors,
    prelude::*,
};
use tempfile::tempdir;

use crate::support::{Net, VERSION_1, assert_says, bits, rewrite, train};

#[test]
fn a_loaded_model_is_the_saved_one_and_trains_unless_frozen() -> Result<()> {
    let (folder, cpu) = (tempdir().unwrap(), &Device::cpu());
    let file = &folder.path().join("weights");
    let mut saved = Net::new(0, cpu)?;
    let adam = &mut Adam::new(&saved, 0.1)?;
    train(&mut saved, adam, 0..1)?;
    saved.freeze();
    save_model(file, &saved)?;
    let open = Safetensors::open(file)?;
    assert!(open.names().eq([
        "centre",
        "hidden.bias",
        "hidden.weight",
        "out.bias",
        "out.weight"
    ]));
    assert_eq!(open.info("hidden.weight")?.shape(), [8, 3]);

    let mut in_place = Net::new(2, cpu)?;
    load_model_in_place(file, &mut in_place)?;
    assert_eq!(bits(&in_place), bits(&saved));

    let mut loaded = Net::new(1, cpu)?;
    loaded.out.freeze();
    load_model(file, &mut loaded)?;
    assert_eq!(bits(&loaded), bits(&saved));
    let adam = &mut Adam::new(&loaded, 0.1)?;
    let losses = train(&mut loaded, adam, 1..4)?;
    assert!(losses[2] < losses[0], "{losses:?}");
    assert_ne!(bits(&loaded.hidden), bits(&saved.hidden));
    assert_eq!(bits(&loaded.out), bits(&saved.out));
    Ok(())
}

#[test]
fn every_difference_is_reported_and_nothing_changes() -> Result<()> {
    let (folder, cpu) = (tempdir().unwrap(), &Device::cpu());
    let file = &folder.path().join("weights");
    save_model(file, &Net::new(0, cpu)?)?;
    rewrite(file, file, |arrays, _| {
        let floats = |shape: &[usize]| Array::<f32>::zeros(shape).unwrap().into();
        arrays.remove("centre");
        arrays.insert("extra".into(), floats(&[1]));
        arrays.insert("out.weight".into(), floats(&[8, 2]));
        arrays.insert("out.bias".into(), Array::<u8>::zeros([2]).unwrap().into());
        arrays.insert(
            "hidden.bias".into(),
            Array::<f64>::zeros([8]).unwrap().into(),
        );
    })?;
    let mut net = Net::new(1, cpu)?;
    let before = bits(&net);
    let facts = [
        "weights does not fit",
        "\"centre\" is missing",
        "\"extra\" is not expected",
        "\"out.weight\" has shape [8, 2], not [2, 8]",
        "\"out.bias\" holds u8, not f32",
        "\"hidden.bias\" holds f64, not f32",
    ];
    assert_says(load_model(file, &mut net), &facts);
    assert_says(load_model_in_place(file, &mut net), &facts);
    assert_eq!(bits(&net), before);
    Ok(())
}

#[test]
fn a_narrower_float_is_widened_and_pytorchs_batch_count_is_passed_over() -> Result<()> {
    let (folder, cpu) = (tempdir().unwrap(), &Device::cpu());
    let file = &folder.path().join("weights");
    let narrow = Linear::new(3, 2, &mut Init::new(0, cpu))?;
    save_model(file, &narrow)?;
    rewrite(file, file, |arrays, _| {
        arrays.insert(
            "norm.num_batches_tracked".into(),
            Array::full([], 3i64).unwrap().into(),
        );
    })?;
    let mut wide = Linear::new(3, 2, &mut Init::new(1, cpu).cast::<f64>())?;
    load_model(file, &mut wide)?;
    assert!(
        wide.weight
            .value()
            .iter()?
            .eq(narrow.weight.value().iter()?.map(f64::from))
    );
    Ok(())
}

#[test]
fn weights_come_from_a_checkpoint_but_a_run_does_not_come_from_weights() -> Result<()> {
    let (folder, cpu) = (tempdir().unwrap(), &Device::cpu());
    let file = &folder.path().join("weights");
    let (mut loaded, mut resumed) = (Net::new(1, cpu)?, Net::new(2, cpu)?);
    let adam = &mut Adam::new(&resumed, 0.1)?;
    load_model(VERSION_1, &mut loaded)?;
    Checkpoint::resume(VERSION_1, &mut resumed, adam)?;
    assert_eq!(bits(&loaded), bits(&resumed));

    save_model(file, &loaded)?;
    assert_says(
        Checkpoint::resume(file, &mut resumed, adam),
        &["not a checkpoint", "load_model"],
    );
    fs::write(file, "").unwrap();
    assert_says(Checkpoint::resume(file, &mut resumed, adam), &["empty"]);
    fs::remove_file(file).unwrap();
    assert_eq!(Checkpoint::resume(file, &mut resumed, adam)?, None);
    Ok(())
}

#[test]
fn the_message_of_a_large_mismatch_is_short() -> Result<()> {
    let folder = tempdir().unwrap();
    let file = &folder.path().join("weights");
    let model =
        |len| Vec::from_iter((0..20_000).map(|_| Param::new(Array::<f32>::zeros([len]).unwrap())));
    save_model(file, &model(1))?;
    let message = load_model(file, &mut model(2)).unwrap_err().to_string();
    assert!(message.len() < 2000 && message.contains("\"0\" has shape [1], not [2]"));
    assert!(message.ends_with("and 19980 more differences"), "{message}");

    Safetensors::save(file, [("n".repeat(100_000), Array::<f32>::zeros([1])?)])?;
    let error = load_model(file, &mut Vec::<Param>::new()).unwrap_err();
    assert!(error.to_string().len() < 2000);
    Ok(())
}

#[test]
fn a_raw_field_name_is_saved_plain_and_its_old_form_still_loads() -> Result<()> {
    struct Raw {
        r#type: Net,
        r#fn: Option<Box<Raw>>,
    }
    module!(Raw { r#type, r#fn });

    let (folder, cpu) = (tempdir().unwrap(), &Device::cpu());
    let [weights, run, again] = &["weights", "run", "again"].map(|name| folder.path().join(name));
    let new = |seed| -> Result<Raw> {
        let inner = Raw {
            r#type: Net::new(seed + 10, cpu)?,
            r#fn: None,
        };
        Ok(Raw {
            r#type: Net::new(seed, cpu)?,
            r#fn: Some(Box::new(inner)),
        })
    };
    let mut saved = new(0)?;
    let (mut grads, mut adam) = (Grads::new(&saved)?, Adam::new(&saved, 0.1)?);
    Workspace::new(&Config::learning())?.scoped(|scope| {
        let x = Tape::train(scope).input(&Array::ones([2, 3])?);
        saved.r#type.forward(&x)?.sum()?.backward(&mut grads)
    })?;
    adam.step(&mut saved, &mut grads)?;
    save_model(weights, &saved)?;
    Checkpoint::save(run, &saved, &adam, 1)?;
    let names = Safetensors::open(weights)?;
    assert!(names.info("type.out.weight").is_ok() && names.info("fn.type.centre").is_ok());

    let expected = fs::read(run).unwrap();
    for file in [weights, run] {
        rewrite(file, file, |arrays, _| {
            let old = |name: String| name.replace("type.", "r#type.").replace("fn.", "r#fn.");
            let renamed = std::mem::take(arrays).into_iter();
            arrays.extend(renamed.map(|(name, array)| (old(name), array)));
        })?;
        let (mut loaded, mut in_place) = (new(1)?, new(2)?);
        load_model(file, &mut loaded)?;
        load_model_in_place(file, &mut in_place)?;
        assert!(bits(&loaded) == bits(&saved) && bits(&in_place) == bits(&saved));
    }
    let mut resumed = new(3)?;
    let mut adam = Adam::new(&resumed, 0.5)?;
    Checkpoint::resume(run, &mut resumed, &mut adam)?;
    Checkpoint::save(again, &resumed, &adam, 1)?;
    assert!(fs::read(again).unwrap() == expected);
    Ok(())
}
