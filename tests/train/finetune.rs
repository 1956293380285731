//! `finetune`, and `gpt2` on what it saves.

use std::{collections::BTreeMap, fs, path::Path, process::Command};

use ndspace::{
    files::{Safetensors, save_npy},
    prelude::*,
};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::support::{assert_refused, epochs_of as steps_of, example};

const LINE: &str = "the cat sat on the mat, and then it ran.\n";
const KINDS: [&str; 4] = ["", "--moments 8bit", "--lora 8", "--lora 8 --frozen bf16"];

/// A folder with `text.txt`, and in `base` a random GPT-2 of 259 ids and a context of 16.
fn setting() -> Result<TempDir> {
    let (folder, rng, width) = (tempdir()?, &mut Rng::seed(0), 32);
    let base = &folder.path().join("base");
    fs::create_dir(base)?;
    fs::write(folder.path().join("text.txt"), LINE.repeat(9))?;
    let config =
        json!({"vocab_size": 259, "n_positions": 16, "n_embd": width, "n_layer": 2, "n_head": 2});
    fs::write(base.join("config.json"), config.to_string())?;
    let bytes = ('!'..='~').chain('¡'..='¬').chain('®'..='\u{143}');
    let tokens = bytes
        .map(String::from)
        .chain(["at", "Ġt", "<|endoftext|>"].map(String::from));
    let vocabulary: BTreeMap<_, _> = tokens.zip(0..).collect();
    fs::write(base.join("vocab.json"), json!(vocabulary).to_string())?;
    fs::write(base.join("merges.txt"), "#version: 0.2\na t\nĠ t\n")?;

    let mut arrays = Vec::new();
    let mut add = |name: &str, shape: &[usize], mean: f32| {
        let values = Array::from_fn(shape, |_| mean + 0.1 * rng.normal::<f32>());
        arrays.push((format!("transformer.{name}"), values.unwrap()));
    };
    add("wte.weight", &[259, width], 0.0);
    add("wpe.weight", &[16, width], 0.0);
    for norm in ["ln_f", "h.0.ln_1", "h.0.ln_2", "h.1.ln_1", "h.1.ln_2"] {
        // Adapters cannot scale the logits, so the last norm must let them be confident.
        let gain = if norm == "ln_f" { 4.0 } else { 1.0 };
        add(&format!("{norm}.weight"), &[width], gain);
        add(&format!("{norm}.bias"), &[width], 0.0);
    }
    for block in 0..2 {
        add(&format!("h.{block}.attn.bias"), &[1, 1, 16, 16], 1.0);
        let layers = [
            ("attn.c_attn", 1, 3),
            ("attn.c_proj", 1, 1),
            ("mlp.c_fc", 1, 4),
            ("mlp.c_proj", 4, 1),
        ];
        for (layer, inputs, outputs) in layers {
            add(
                &format!("h.{block}.{layer}.weight"),
                &[inputs * width, outputs * width],
                0.0,
            );
            add(&format!("h.{block}.{layer}.bias"), &[outputs * width], 0.0);
        }
    }
    Safetensors::save(base.join("model.safetensors"), arrays)?;
    Ok(folder)
}

fn run(name: &str, folder: &TempDir, flags: &str) -> Command {
    let mut command = Command::new(example(name));
    command.current_dir(folder).args(flags.split_whitespace());
    command
}

#[track_caller]
fn losses(folder: &TempDir, flags: &str) -> Vec<f64> {
    let steps = steps_of(run("finetune", folder, flags).arg("--json"));
    Vec::from_iter(
        steps
            .iter()
            .map(|step: &Value| step["loss"].as_f64().unwrap()),
    )
}

#[track_caller]
fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into()
}

fn files(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let file = |entry: fs::DirEntry| {
        (
            entry.file_name().into_string().unwrap(),
            fs::read(entry.path()).unwrap(),
        )
    };
    fs::read_dir(folder).unwrap().flatten().map(file).collect()
}

#[test]
fn the_losses_are_pytorchs_with_or_without_a_budget() -> Result<()> {
    let (folder, cpu) = (tempdir()?, &Device::cpu());
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("reference/fixtures");
    let mut recorded = Safetensors::open(fixtures.join("gpt2.safetensors"))?;
    save_npy(
        folder.path().join("ids.npy"),
        &recorded.read::<i64>("rows", cpu)?,
    )?;
    let train = |more: &str| {
        let flags = format!(
            "--tokens ids.npy --batch 4 --steps 6 --lr 1e-2 --weight-decay 0.1 --json {more}"
        );
        let steps = steps_of(
            run("finetune", &folder, &flags)
                .arg("--weights")
                .arg(fixtures.join("tiny-gpt2")),
        );
        Vec::from_iter(steps.iter().map(|step| step["loss"].as_f64().unwrap()))
    };
    let (ours, theirs) = (train(""), recorded.read::<f64>("losses", cpu)?.to_vec()?);
    assert_eq!(ours.len(), theirs.len());
    assert!(
        ours.iter().zip(&theirs).all(|(a, b)| (a - b).abs() < 1e-4),
        "{ours:?} {theirs:?}"
    );
    assert_eq!(train("--budget 700KiB"), ours);
    assert_ne!(train("--dropout 0.1")[0], ours[0]);
    Ok(())
}

#[test]
fn gpt2_recites_what_each_kind_of_run_has_learnt() -> Result<()> {
    let folder = &setting()?;
    let recite = |flags: &str| {
        stdout(run("gpt2", folder, flags).args(["--tokens", "9", "--prompt", "the cat"]))
    };
    assert!(!recite("--weights base").starts_with("the cat sat on"));
    // Each run replaces the one before, whatever its kind.
    for kind in [KINDS[2], KINDS[0], KINDS[3], KINDS[1]] {
        let flags =
            format!("--weights base --text text.txt --steps 60 --lr 1e-2 --save out {kind}");
        let log = stdout(&mut run("finetune", folder, &flags));
        assert!(
            log.contains("step   60") && log.contains("Adam's moments"),
            "{log}"
        );
        for frozen in ["f32", "bf16"] {
            let text = recite(&format!("--weights out --frozen {frozen}"));
            assert!(
                text.starts_with("the cat sat on the"),
                "{kind} {frozen}: {text}"
            );
        }
        let saved = files(&folder.path().join("out"));
        assert_eq!(
            saved.contains_key("model.safetensors"),
            !kind.contains("lora")
        );
    }
    Ok(())
}

#[test]
fn a_resumed_run_has_the_bits_of_an_unbroken_one() -> Result<()> {
    let folder = &setting()?;
    for kind in KINDS {
        let start =
            format!("--weights base --text text.txt --batch 3 --lr 3e-3 --dropout 0.1 {kind}");
        let whole = losses(folder, &format!("{start} --steps 9 --save whole"));
        let mut parts = losses(folder, &format!("{start} --steps 4 --save parts"));
        parts.extend(losses(
            folder,
            "--text text.txt --resume parts --steps 9 --save parts",
        ));
        assert_eq!(parts, whole, "{kind}");
        let [whole, parts] = ["whole", "parts"].map(|name| files(&folder.path().join(name)));
        assert!(whole == parts, "{kind}");
    }
    let adapters = Safetensors::open(folder.path().join("parts/checkpoint.safetensors"))?;
    assert!(adapters.names().all(|name| name.contains(".lora_")));
    Ok(())
}

#[test]
fn a_text_from_windows_trains_like_a_plain_one() -> Result<()> {
    let folder = &setting()?;
    let text = format!("\u{feff}{}", LINE.repeat(9).replace('\n', "\r\n"));
    fs::write(folder.path().join("crlf.txt"), text)?;
    let on = |file| losses(folder, &format!("--weights base --steps 2 --text {file}"));
    assert_eq!(on("crlf.txt"), on("text.txt"));
    Ok(())
}

#[test]
fn bad_input_is_named_and_changes_no_file() -> Result<()> {
    let folder = &setting()?;
    let path = |name: &str| folder.path().join(name);
    losses(
        folder,
        "--weights base --text text.txt --steps 1 --save out",
    );
    losses(
        folder,
        "--weights base --text text.txt --steps 1 --save lora --lora 2",
    );
    let ids = |name, shape: &[usize], last: i64| {
        let len: usize = shape.iter().product();
        save_npy(
            path(name),
            &Array::from_fn(shape, |i| if i + 1 == len { last } else { 1 })?,
        )
    };
    ids("past.npy", &[5, 9], 259)?;
    ids("negative.npy", &[5, 9], -100)?;
    ids("few.npy", &[3, 9], 1)?;
    ids("long.npy", &[5, 18], 1)?;
    ids("flat.npy", &[90], 1)?;
    save_npy(path("floats.npy"), &Array::<f32>::ones([5, 9])?)?;
    fs::write(path("short.txt"), LINE)?;
    fs::create_dir(path("sharded"))?;
    for name in ["config.json", "vocab.json", "merges.txt"] {
        fs::copy(path("base").join(name), path("sharded").join(name))?;
    }
    let index = json!({"weight_map": {"wte.weight": "model-2.safetensors"}});
    fs::write(
        path("sharded/model.safetensors.index.json"),
        index.to_string(),
    )?;

    let before = ["base", "out", "sharded"].map(|name| files(&path(name)));
    let cases: [(&str, &[&str]); 18] = [
        (
            "--tokens past.npy",
            &["past.npy", "id 259 at [4, 8]", "259 ids"],
        ),
        ("--tokens negative.npy", &["id -100"]),
        ("--tokens few.npy", &["few.npy", "3 rows", "needs 4"]),
        ("--tokens long.npy", &["18 ids", "context of 16"]),
        ("--tokens flat.npy", &["[90]", "context + 1"]),
        ("--tokens floats.npy", &["f32", "as integers"]),
        (
            "--text short.txt",
            &["short.txt", "has 36 tokens", "needs 65"],
        ),
        ("--text nowhere.txt", &["nowhere.txt"]),
        (
            "--text text.txt --weights sharded",
            &["model-2.safetensors is missing"],
        ),
        ("--text text.txt --weights lora", &["holds adapters"]),
        ("--text text.txt --frozen bf16", &["needs --lora"]),
        (
            "--text text.txt --resume out --save out --budget 20KiB",
            &["budget"],
        ),
        (
            "--text text.txt --resume out --save out --steps 2 --lr 1e39",
            &["lower --lr"],
        ),
        (
            "--text text.txt --save ./base/",
            &["the model of --weights"],
        ),
        (
            "--text text.txt --save sharded",
            &["would replace its config.json"],
        ),
        ("--text text.txt --save text.txt", &["is no folder"]),
        (
            "--text text.txt --resume out --moments 8bit",
            &["had --moments f32"],
        ),
        ("--text text.txt --resume base", &["checkpoint.safetensors"]),
    ];
    for (flags, facts) in cases {
        let flags = format!("--weights base {flags}");
        assert_refused(&mut run("finetune", folder, &flags), facts);
    }
    assert!(before == ["base", "out", "sharded"].map(|name| files(&path(name))));

    fs::rename(path("base"), path("moved"))?;
    let output = run("gpt2", folder, "--weights lora --token-ids 1").output()?;
    assert!(String::from_utf8_lossy(&output.stderr).contains("base_model_name_or_path"));
    assert_eq!(
        losses(
            folder,
            "--weights moved --text text.txt --resume lora --steps 2"
        )
        .len(),
        1
    );
    Ok(())
}
