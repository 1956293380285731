//! The other examples.

use std::{fs, path::Path, process::Command};

use crate::support;

fn example(name: &str, flags: &str) -> Command {
    let mut command = Command::new(support::example(name));
    command
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(flags.split_whitespace());
    command
}

#[track_caller]
fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_fails(command: &mut Command, facts: &[&str]) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(
        (output.status.code(), message.lines().count()),
        (Some(1), 1),
        "{message}"
    );
    assert!(facts.iter().all(|fact| message.contains(fact)), "{message}");
}

/// The number after the last `label`.
fn number(text: &str, label: &str) -> f64 {
    text.rsplit_once(label)
        .unwrap()
        .1
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
fn regression_comes_near_the_variance_of_its_noise() {
    assert!(number(&stdout(&mut example("regression", "")), "valid") < 0.12);
}

#[test]
fn the_server_answers_what_fits_its_pool_and_refuses_the_rest() {
    let output = stdout(&mut example("server", ""));
    for fact in [
        "14400 values: 1.1",
        "larger than the whole pool",
        "not whole points",
        "loans 40",
    ] {
        assert!(output.contains(fact), "{output} lacks {fact}");
    }
}

#[test]
fn the_solver_converges_at_second_order() {
    let [coarse, fine] = ["--size 15", "--size 31"]
        .map(|flags| number(&stdout(&mut example("solver", flags)), "error"));
    assert!((3.8..4.2).contains(&(coarse / fine)), "{coarse} and {fine}");
}

#[test]
fn char_model_learns_a_text_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("text");
    let run = |model: &str, bytes: &[u8]| {
        fs::write(&file, bytes).unwrap();
        let mut command = example(
            "char_model",
            "--steps 40 --width 8 --lr 0.1 --sample 60 --model",
        );
        command.args([model, "--text"]).arg(&file);
        command
    };
    let text = "Grüße!\n".repeat(40);
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let windows: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for model in ["lstm", "transformer"] {
        let output = stdout(&mut run(model, text.as_bytes()));
        assert!(output.contains("Grüße!\nGrüße!\n"), "{output}");
        assert_eq!(output, stdout(&mut run(model, &windows)));
    }
    assert_fails(&mut run("lstm", b"short"), &["5 characters", "64"]);
}

#[test]
fn char_model_does_not_sample_from_a_model_that_has_diverged() {
    for steps in [1, 3] {
        let flags = format!("--model transformer --width 8 --lr 1e38 --steps {steps}");
        assert_fails(&mut example("char_model", &flags), &["lower --lr"]);
    }
}

#[test]
fn gpt2_prints_only_new_ids_and_refuses_what_cannot_fit() {
    let gpt2 = |flags: &str| {
        example(
            "gpt2",
            &format!("--weights reference/fixtures/tiny-gpt2 {flags}"),
        )
    };
    let five = stdout(&mut gpt2("--token-ids 1,2,3 --tokens 5"));
    let (first, rest) = five.split_once(',').unwrap();
    assert_eq!(rest.split(',').count(), 4);
    assert_eq!(
        stdout(&mut gpt2(&format!("--token-ids 1,2,3,{first} --tokens 4"))),
        rest
    );
    assert_fails(
        &mut gpt2(&format!("--token-ids {} --tokens 1", ["1"; 90].join(","))),
        &["90", "80"],
    );
    assert_fails(&mut gpt2("--token-ids 70"), &["70", "64"]);
    assert_fails(&mut gpt2("--prompt hello"), &["vocab.json"]);
}

#[test]
fn gpt2_stops_at_the_end_of_text_token() {
    let tiny = Path::new(env!("CARGO_MANIFEST_DIR")).join("reference/fixtures/tiny-gpt2");
    let generate = |folder: &Path| {
        stdout(example("gpt2", "--token-ids 1,2,3 --tokens 20 --weights").arg(folder))
    };
    let endless = generate(&tiny);
    let ids = Vec::from_iter(endless.trim().split(','));
    let end = (2..ids.len())
        .find(|&n| !ids[..n].contains(&ids[n]))
        .unwrap();

    let folder = tempfile::tempdir().unwrap();
    let config = fs::read_to_string(tiny.join("config.json")).unwrap();
    let config = config.replace(
        r#""eos_token_id": null"#,
        &format!(r#""eos_token_id": {}"#, ids[end]),
    );
    fs::write(folder.path().join("config.json"), config).unwrap();
    fs::copy(
        tiny.join("model.safetensors"),
        folder.path().join("model.safetensors"),
    )
    .unwrap();
    assert_eq!(generate(folder.path()).trim(), ids[..end].join(","));
}
