//! The manual's pages are listed, linked and compiled.

use std::{
    fs,
    path::{Path, PathBuf},
};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const SAMPLES: &str = "tests/all_features/samples.rs";

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

fn pages() -> Vec<String> {
    let files = fs::read_dir(Path::new(ROOT).join("docs")).unwrap();
    let names = files.map(|file| format!("docs/{}", file.unwrap().file_name().display()));
    names.filter(|name| name.ends_with(".md")).collect()
}

/// The lines outside code blocks.
fn prose(text: &str) -> impl Iterator<Item = &str> {
    text.split("```").step_by(2).flat_map(str::lines)
}

fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase();
    let kept = words.replace(|c: char| !c.is_alphanumeric() && !"-_ ".contains(c), "");
    kept.replace(' ', "-")
}

#[test]
fn every_page_is_in_the_readme_and_has_its_samples_run() {
    let (readme, doctests) = (read("README.md"), read(SAMPLES));
    assert!(pages().len() > 10);
    for page in pages() {
        assert!(
            readme.contains(&format!("]({page}) |")),
            "README.md lacks {page}"
        );
        let is_run = doctests.contains(&format!("../{page}"));
        assert!(
            is_run || !read(&page).contains("```rust"),
            "{SAMPLES} lacks {page}"
        );
    }
}

#[test]
fn every_link_has_its_file_and_heading() {
    for page in pages()
        .into_iter()
        .chain(["README.md", "CONTRIBUTING.md", "benches/README.md"].map(String::from))
    {
        let text = read(&page);
        let links = prose(&text).flat_map(|line| line.split("](").skip(1));
        for link in links.filter(|link| !link.starts_with("http")) {
            let link = link.split_once(')').unwrap().0;
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let mut target = PathBuf::from_iter([ROOT, &page]);
            if !file.is_empty() {
                target.set_file_name(file);
            }
            assert!(target.exists(), "{page} links to {link}");
            let is_heading = |line: &str| line.starts_with('#') && anchor(line) == fragment;
            let is_found = fragment.is_empty() || prose(&read(&target)).any(is_heading);
            assert!(is_found, "{page} links to {link}");
        }
    }
}
