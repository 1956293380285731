use std::path::Path;

use crate::support::{epochs, losses, train};

fn here() -> &'static Path {
    Path::new(".")
}

#[test]
fn the_default_run_learns_the_digits_and_reports_every_field() {
    let epochs = epochs(here(), "");
    assert_eq!(epochs.len(), 30);
    for (index, epoch) in epochs.iter().enumerate() {
        let number = |field: &str| epoch[field].as_f64().expect(field);
        assert_eq!(epoch["epoch"], index + 1);
        assert_eq!(epoch["steps"], 1438usize.div_ceil(64));
        assert!(number("loss") > 0.0 && number("step_us") > 0.0);
        assert!((0.0..=1.0).contains(&number("test_accuracy")));
        assert!(number("peak_live_bytes") >= (64 * 256 * 4) as f64);
        assert!(number("workspace_bytes") >= number("peak_live_bytes"));
        assert_eq!(epoch["workspace_bytes"], epochs[0]["workspace_bytes"]);
    }
    assert!(
        epochs[29]["test_accuracy"].as_f64() >= Some(0.96),
        "{}",
        epochs[29]
    );
}

#[test]
fn the_heap_gives_the_same_losses_bit_for_bit() {
    let with_workspace = losses(here(), "--epochs 3 --seed 5");
    assert_eq!(
        with_workspace,
        losses(here(), "--epochs 3 --seed 5 --no-workspace")
    );
    assert_eq!(
        epochs(here(), "--epochs 1 --no-workspace")[0]["workspace_bytes"],
        0
    );
}

#[test]
fn any_number_of_threads_gives_the_same_losses_bit_for_bit() {
    let run = |threads| {
        losses(
            here(),
            &format!("--epochs 2 --batch 500 --threads {threads}"),
        )
    };
    assert_eq!(run(1), run(3));
}

#[test]
fn each_training_flag_changes_the_run() {
    let usual = losses(here(), "--epochs 1");
    for flag in [
        "--seed 1",
        "--lr 0.01",
        "--batch 5000",
        "--hidden 16",
        "--hidden=",
    ] {
        assert_ne!(
            usual,
            losses(here(), &format!("--epochs 1 {flag}")),
            "{flag}"
        );
    }
}

#[test]
fn text_output_ends_with_the_workspace_and_has_no_bar_off_a_terminal() {
    let output = train(here(), "--epochs 2").output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(text.matches("test accuracy").count(), 2);
    assert!(
        text.contains("The workspace learned") && text.contains(" 0 results fell back"),
        "{text}"
    );
}

#[test]
fn help_succeeds() {
    let output = train(here(), "--help").output().unwrap();
    assert!(output.status.success());
    assert!(
        String::from_utf8(output.stdout)
            .unwrap()
            .contains("--no-workspace")
    );
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    for flags in ["", "--json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = train(here(), flags).stdout(writer).output().unwrap();
        assert_eq!(
            (output.status.code(), &output.stderr[..]),
            (Some(1), &b""[..])
        );
    }
}
