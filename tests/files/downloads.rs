//! Weights as people download them: in shards, shared, under other names, or pickled.

use std::{collections::BTreeMap, fs, path::Path};

use ndspace::{
    DType, Process,
    checkpoint::{LoadOptions, load_model, load_model_in_place, save_model},
    files::{Npz, Safetensors},
    prelude::*,
};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::support::{Net, assert_says, bits, rewrite, train};

const INDEX: &str = "model.safetensors.index.json";

/// Saves `net` as two shards, and gives their index.
fn shard(net: &Net, folder: &Path) -> Result<Value> {
    let mut index = json!({"metadata": {"total_size": 212}});
    for (shard, hidden) in [("first.safetensors", true), ("second.safetensors", false)] {
        let file = &folder.join(shard);
        save_model(file, net)?;
        rewrite(file, file, |arrays, _| {
            arrays.retain(|name, _| name.starts_with("hidden") == hidden);
            for name in arrays.keys() {
                index["weight_map"][name] = shard.into();
            }
        })?;
    }
    fs::write(folder.join(INDEX), index.to_string())?;
    Ok(index)
}

/// The bytes of the buffers behind a model's parameters and state.
fn held(model: &impl Module) -> Result<usize> {
    let workspace = Workspace::new(&Config::learning())?;
    workspace.record();
    workspace.scoped(|scope| Array::<f32>::zeros_in([1], scope).map(drop))?;
    let recording = Process::new()
        .model(model)
        .describe(workspace.take_recording()?);
    Ok(recording.footprint().parameters.unwrap())
}

#[test]
fn shards_load_through_their_index_or_their_folder() -> Result<()> {
    let (folder, cpu) = (tempdir()?, &Device::cpu());
    let (folder, saved) = (folder.path(), Net::new(0, cpu)?);
    let index = shard(&saved, folder)?;
    // Hugging Face's cache links each file to a place outside the folder.
    #[cfg(unix)]
    let _elsewhere = {
        let (elsewhere, link) = (tempdir()?, folder.join("first.safetensors"));
        fs::rename(&link, elsewhere.path().join("blob"))?;
        std::os::unix::fs::symlink(elsewhere.path().join("blob"), link)?;
        elsewhere
    };
    let from_windows = format!("\u{feff}{index:#}").replace('\n', "\r\n");
    fs::write(folder.join(INDEX), from_windows)?;
    for path in [folder, &folder.join(INDEX)] {
        let (mut loaded, mut in_place) = (Net::new(1, cpu)?, Net::new(2, cpu)?);
        load_model(path, &mut loaded)?;
        load_model_in_place(path, &mut in_place)?;
        assert!(bits(&loaded) == bits(&saved) && bits(&in_place) == bits(&saved));
        assert_eq!(Safetensors::open(path)?.names().count(), 5);
    }
    Ok(())
}

#[test]
fn a_bad_index_or_shard_is_named_and_nothing_changes() -> Result<()> {
    let (outer, cpu) = (tempdir()?, &Device::cpu());
    let (folder, outside) = (&outer.path().join("model"), outer.path().join("outside"));
    fs::create_dir(folder)?;
    let (saved, mut net) = (Net::new(0, cpu)?, Net::new(1, cpu)?);
    let before = bits(&net);
    assert_says(load_model(folder, &mut net), &["a folder without", INDEX]);

    let good = shard(&saved, folder)?;
    save_model(&outside, &saved)?;
    let second = fs::read(folder.join("second.safetensors"))?;
    fs::write(folder.join("cut"), &second[..second.len() - 1])?;
    let cases: [(Value, &[&str]); 8] = [
        (
            "third.safetensors".into(),
            &["third.safetensors is missing"],
        ),
        ("../outside".into(), &["\"../outside\"", "is outside"]),
        ("a/../../outside".into(), &["is outside"]),
        ("..\\outside".into(), &["is outside"]),
        (outside.to_str().into(), &["is outside"]),
        (
            "first.safetensors".into(),
            &["first.safetensors lacks \"out.bias\""],
        ),
        ("cut".into(), &["cut: the file is truncated"]),
        (7.into(), &["no file for \"out.bias\""]),
    ];
    for (shard, facts) in cases {
        let mut index = good.clone();
        index["weight_map"]["out.bias"] = shard;
        fs::write(folder.join(INDEX), index.to_string())?;
        assert_says(load_model(folder, &mut net), &[facts, &[INDEX]].concat());
        assert_says(load_model_in_place(folder, &mut net), facts);
    }
    for (text, fact) in [
        ("{\"weight_map\": {", "not valid JSON"),
        ("[]", "weight_map"),
    ] {
        fs::write(folder.join(INDEX), text)?;
        assert_says(load_model(folder, &mut net), &[INDEX, fact]);
    }
    assert_eq!(bits(&net), before);
    Ok(())
}

#[test]
fn a_shared_array_loads_under_either_name_and_is_held_once() -> Result<()> {
    struct Both {
        embed: Param,
        head: Param,
    }
    module!(Both { embed, head });
    struct OnlyEmbed {
        embed: Param,
    }
    module!(OnlyEmbed { embed });
    struct Tied(Param);
    impl Module for Tied {
        fn visit(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &Param)) {
            f(at.field("head"), &self.0);
            f(at.field("embed"), &self.0);
        }
        fn visit_mut(&mut self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Param)) {
            f(at.field("head"), &mut self.0);
            f(at.field("embed"), &mut self.0);
        }
    }

    let folder = tempdir()?;
    let (file, values) = (
        &folder.path().join("weights"),
        Array::from_fn([100], |i| i as f32)?,
    );
    let blank = || Init::blank(&Device::cpu()).normal([100], 1.0);
    // This is how `safetensors.torch.save_model` notes the name that it dropped.
    let alias = BTreeMap::from([("embed".into(), "head".into())]);
    Safetensors::save_with_metadata(file, [("head", &values)], &alias)?;
    assert_eq!(
        Safetensors::open(file)?.read::<f32>("embed", &Device::cpu())?,
        values
    );

    let mut only = OnlyEmbed { embed: blank()? };
    load_model(file, &mut only)?;
    assert_eq!(*only.embed.value(), values);
    let mut both = Both {
        embed: blank()?,
        head: blank()?,
    };
    load_model(file, &mut both)?;
    assert!(*both.embed.value() == values && *both.head.value() == values);
    assert_eq!(held(&both)?, 400);

    // `save_pretrained` drops the name without a note.
    Safetensors::save(file, [("head", &values)])?;
    let mut tied = Tied(blank()?);
    load_model(file, &mut tied)?;
    assert_eq!(*tied.0.value(), values);
    assert_says(load_model(file, &mut both), &["\"embed\" is missing"]);
    Ok(())
}

#[test]
fn a_lenient_load_renames_and_tells_what_it_left_out() -> Result<()> {
    let (folder, cpu) = (tempdir()?, &Device::cpu());
    let (file, saved) = (&folder.path().join("weights"), Net::new(0, cpu)?);
    save_model(file, &saved)?;
    rewrite(file, file, |arrays, _| {
        arrays.remove("centre");
        arrays.insert(
            "position_ids".into(),
            Array::<i64>::zeros([4]).unwrap().into(),
        );
        let theirs = |name: String| format!("bert.{}", name.replace("hidden", "dense"));
        *arrays = std::mem::take(arrays)
            .into_iter()
            .map(|(name, a)| (theirs(name), a))
            .collect();
    })?;
    let renamed = || {
        LoadOptions::new()
            .strip_prefix("bert.")
            .rename(|name| name.replace("dense", "hidden"))
    };

    let mut net = Net::new(1, cpu)?;
    let before = bits(&net);
    assert_says(
        renamed().load(file, &mut net),
        &[
            "\"centre\" is missing",
            "\"bert.position_ids\" is not expected",
            "LoadOptions",
        ],
    );
    assert_says(
        LoadOptions::new().lenient().load(file, &mut net),
        &[
            "no name matches",
            "\"hidden.weight\"",
            "\"bert.dense.bias\"",
        ],
    );
    assert_says(
        renamed()
            .rename(|name| name.replace("out", "hidden"))
            .lenient()
            .load(file, &mut net),
        &["both \"bert.dense.bias\" and \"bert.out.bias\""],
    );
    assert_eq!(bits(&net), before);

    let unmatched = renamed().lenient().load(file, &mut net)?;
    assert_eq!(unmatched.missing, ["centre"]);
    assert_eq!(unmatched.unused, ["bert.position_ids"]);
    assert_eq!(bits(&net), bits(&saved));

    // A head of another size must be skipped by name, even in a lenient load.
    let mut net = Net::new(2, cpu)?;
    net.out = Linear::new(8, 5, &mut Init::new(3, cpu))?;
    let head = bits(&net.out);
    assert_says(
        renamed().lenient().load(file, &mut net),
        &["\"bert.out.bias\" has shape [2], not [5]"],
    );
    let skipping = renamed()
        .skip(|name| name.starts_with("out."))
        .skip(|name| matches!(name, "centre" | "position_ids"));
    let unmatched = skipping.load(file, &mut net)?;
    assert_eq!(unmatched.missing, ["out.weight", "out.bias", "centre"]);
    assert_eq!(
        unmatched.unused,
        ["bert.out.bias", "bert.out.weight", "bert.position_ids"]
    );
    assert!(bits(&net.hidden) == bits(&saved.hidden) && bits(&net.out) == head);
    Ok(())
}

#[test]
fn a_field_is_saved_under_the_name_that_it_is_given() -> Result<()> {
    struct Attention {
        inner: Net,
        output: Param,
    }
    module!(Attention { inner as "self", output as "LayerNorm.gamma" });

    let (folder, cpu) = (tempdir()?, &Device::cpu());
    let file = &folder.path().join("weights");
    let new = |seed| -> Result<_> {
        let (inner, output) = (Net::new(seed, cpu)?, Init::new(seed, cpu).normal([2], 1.0)?);
        Ok(Attention { inner, output })
    };
    save_model(file, &new(0)?)?;
    let open = Safetensors::open(file)?;
    assert!(
        open.names()
            .take(3)
            .eq(["LayerNorm.gamma", "self.centre", "self.hidden.bias"])
    );
    let mut loaded = new(1)?;
    load_model(file, &mut loaded)?;
    assert_eq!(bits(&loaded), bits(&new(0)?));
    Ok(())
}

#[test]
fn a_blank_model_holds_nothing_until_it_is_loaded_or_trained() -> Result<()> {
    let (folder, cpu) = (tempdir()?, &Device::cpu());
    let file = &folder.path().join("weights");
    let (saved, init) = (
        Linear::new(300, 200, &mut Init::new(0, cpu))?,
        &mut Init::blank(cpu),
    );
    save_model(file, &saved)?;
    let mut linear = Linear::new(300, 200, init)?;
    assert_eq!(held(&linear)?, 8);
    load_model(file, &mut linear)?;
    assert_eq!(bits(&linear), bits(&saved));

    // A part that no file filled is an ordinary parameter of zeros.
    let (mut blank, mut zeros) = (Net::new(0, cpu)?, Net::new(0, cpu)?);
    blank.out = Linear::new(8, 2, init)?;
    zeros.out = Linear::from_params(init.full([2, 8], 0.0)?, Some(init.full([2], 0.0)?));
    for net in [&mut blank, &mut zeros] {
        let adam = &mut Adam::new(net, 0.1)?;
        train(net, adam, 0..1)?;
    }
    assert_eq!(bits(&blank), bits(&zeros));
    Ok(())
}

#[test]
fn a_model_frozen_in_16_bits_loads_and_saves_in_that_type() -> Result<()> {
    let (folder, cpu) = (tempdir()?, &Device::cpu());
    let [wide, narrow] = &["wide", "narrow"].map(|name| folder.path().join(name));
    for dtype in [DType::F16, DType::BF16] {
        let mut rounded = Linear::new(300, 200, &mut Init::new(0, cpu))?;
        save_model(wide, &rounded)?;
        rounded.freeze_as(dtype)?;
        save_model(narrow, &rounded)?;
        assert_eq!(
            Safetensors::open(narrow)?.info("weight")?.stored().size(),
            2
        );
        for file in [wide, narrow] {
            let mut linear = Linear::new(300, 200, &mut Init::blank(cpu))?;
            linear.freeze_as(dtype)?;
            assert_eq!((held(&linear)?, linear.param_count()), (2 + 4, 60_200));
            load_model(file, &mut linear)?;
            assert_eq!(held(&linear)?, 2 * 60_000 + 4 * 200);
            assert_eq!(bits(&linear), bits(&rounded));
        }
    }
    Ok(())
}

#[test]
fn a_pickle_is_named_with_the_python_that_converts_it() -> Result<()> {
    let (folder, mut net) = (tempdir()?, Net::new(0, &Device::cpu())?);
    let file = &folder.path().join("pytorch_model.bin");
    let old = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.".to_vec();
    let new = [
        &b"PK\x03\x04"[..],
        &[0; 22],
        &[16, 0, 0, 0],
        b"archive/data.pkl",
    ]
    .concat();
    for (bytes, caution) in [(old, "if you trust it"), (new, "weights_only=True")] {
        fs::write(file, bytes)?;
        let facts = [
            "pickle",
            caution,
            "torch.load(",
            "pytorch_model.bin\",",
            "model.safetensors\",",
        ];
        assert_says(load_model(file, &mut net), &facts);
        assert_says(load_model(folder.path(), &mut net), &facts);
    }
    Npz::save(file, [("x", Array::<f32>::ones([1])?)])?;
    assert_says(load_model(file, &mut net), &["numpy.savez", "Npz"]);
    Ok(())
}
