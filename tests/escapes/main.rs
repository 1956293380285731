//! Every way for an array to leave its scope is a compile error.
//!
//! Each file in `routes` is compiled twice. As it stands it must compile. With `--cfg escape` it
//! must fail on exactly the lines that end in `//~ TEXT`, with errors that contain that text. The
//! text is an error code where there is one, since the wording changes between compilers.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;
use std::{env, fs};

macro_rules! routes {
    ($($route:ident),* $(,)?) => {
        $(#[test]
        fn $route() {
            check(stringify!($route));
        })*

        #[test]
        fn every_route_has_a_test() {
            let files = fs::read_dir(routes()).unwrap().count();
            assert_eq!(files, [$(stringify!($route)),*].len());
        }
    };
}

routes![
    returned,
    closure,
    mixed_operands,
    within,
    swap,
    view,
    thread,
    unused_array,
    leverage,
    guard_to_thread,
    view_mut,
    scratch,
    collection,
    term,
];

fn routes() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("escapes/routes")
}

/// The library that cargo built beside this test. Other features and compilers leave their own
/// builds there, so this takes the newest that this compiler can read.
static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let test = env::current_exe().unwrap();
    let files = fs::read_dir(test.parent().unwrap()).unwrap();
    let mut builds: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    builds.retain(|path| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.starts_with("libndspace-") && name.ends_with(".rlib")
    });
    builds.sort_by_key(|path| path.metadata().unwrap().modified().unwrap());
    let newest = builds.last().expect("cargo built the library").clone();
    let is_readable = |library: &PathBuf| compile(library, "returned", &[]).status.success();
    builds.into_iter().rfind(is_readable).unwrap_or(newest)
});

fn compile(library: &Path, route: &str, flags: &[&str]) -> Output {
    let dependencies = library.parent().unwrap().display();
    Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
        .current_dir(routes())
        .args(["--edition=2024", "--crate-type=lib", "--emit=metadata"])
        .args(["--error-format=short", "--color=never", "--allow=warnings"])
        .args(["--out-dir", env!("CARGO_TARGET_TMPDIR")])
        .arg(format!("-Ldependency={dependencies}"))
        .arg(format!("--extern=ndspace={}", library.display()))
        .arg(format!("{route}.rs"))
        .args(flags)
        .output()
        .expect("rustc runs")
}

fn check(route: &str) {
    let twin = compile(&LIBRARY, route, &[]);
    let complaint = String::from_utf8_lossy(&twin.stderr);
    assert!(twin.status.success(), "the twin must compile:\n{complaint}");

    let source = fs::read_to_string(routes().join(format!("{route}.rs"))).unwrap();
    let expected: Vec<_> = (source.lines().zip(1..))
        .filter_map(|(text, line)| {
            Some((format!("{route}.rs:{line}:"), text.split_once("//~ ")?.1))
        })
        .collect();
    assert!(!expected.is_empty(), "no line is marked");

    let output = compile(&LIBRARY, route, &["--cfg=escape"]);
    let output = String::from_utf8_lossy(&output.stderr);
    let errors: Vec<_> = output
        .lines()
        .filter(|line| line.contains(": error"))
        .collect();
    let matches = |error: &str, (place, text): &(String, &str)| {
        error.starts_with(place) && error.contains(text)
    };
    for mark in &expected {
        let is_found = errors.iter().any(|error| matches(error, mark));
        assert!(is_found, "no error for {mark:?} in:\n{output}");
    }
    for error in errors {
        let is_expected = expected.iter().any(|mark| matches(error, mark));
        assert!(is_expected, "unexpected: {error}");
    }
}
