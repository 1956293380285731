//! A save replaces its file whole, or not at all.

use std::{fs, path::Path, thread};

use ndspace_array::{Array, Device};
use ndspace_files::{Npz, Safetensors, read_npy, save_npy};
use tempfile::tempdir;

fn save(file: &Path, value: u8) {
    save_npy(file, &Array::full([20_000], value).unwrap()).unwrap();
}

/// The value that fills the array in `file`.
fn read(file: &Path) -> u8 {
    let values = read_npy::<u8>(file, &Device::cpu())
        .unwrap()
        .to_vec()
        .unwrap();
    assert!(values.len() == 20_000 && values.iter().all(|&value| value == values[0]));
    values[0]
}

#[test]
fn a_refused_save_changes_nothing() {
    let folder = tempdir().unwrap();
    let file = &folder.path().join("file");
    save(file, 1);
    let named = |name| (name, Array::<f32>::zeros([1]).unwrap());
    let errors = [
        (
            Npz::save(file, ["a", "a"].map(named)),
            "two arrays are named \"a\"",
        ),
        (Safetensors::save(file, [named("__metadata__")]), "reserves"),
        (Safetensors::save(folder.path(), [named("a")]), "folder"),
        (
            Safetensors::save(file.join("below"), [named("a")]),
            "cannot write",
        ),
    ];
    for (result, cause) in errors {
        assert!(result.unwrap_err().to_string().contains(cause), "{cause}");
    }
    assert_eq!((read(file), fs::read_dir(&folder).unwrap().count()), (1, 1));
}

#[test]
fn writers_of_one_file_do_not_mix() {
    let folder = tempdir().unwrap();
    let file = &folder.path().join("file");
    thread::scope(|threads| {
        for value in 0..4 {
            threads.spawn(move || {
                for _ in 0..20 {
                    save(file, value);
                    assert!(read(file) < 4);
                }
            });
        }
    });
}

#[cfg(unix)]
#[test]
fn a_save_keeps_links_and_permissions_and_clears_an_abandoned_draft() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempdir().unwrap();
    let [file, link, draft] = ["file", "link", ".file.0.tmp"].map(|name| folder.path().join(name));
    save(&file, 1);
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&file, &link).unwrap();
    fs::write(&draft, "half a file").unwrap();
    save(&link, 2);
    assert_eq!(read(&file), 2);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert!(link.is_symlink() && !draft.exists());
}

#[test]
fn a_name_may_be_as_long_as_the_file_system_allows() {
    let folder = tempdir().unwrap();
    for name in ["n".repeat(255), format!("n{}", "語".repeat(83))] {
        let file = &folder.path().join(name);
        save(file, 1);
        save(file, 2);
        assert_eq!(read(file), 2);
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[cfg(unix)]
#[test]
fn a_save_goes_through_links_to_a_file_that_is_not_there_yet() {
    use std::os::unix::fs::symlink;

    let folder = tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::create_dir(path("runs")).unwrap();
    let links = [
        ("latest", "runs/best"),
        ("runs/best", "7"),
        ("lost", "gone/7"),
        ("loop", "loop"),
    ];
    for (link, target) in links {
        symlink(target, path(link)).unwrap();
    }
    save(&path("latest"), 3);
    assert_eq!(read(&path("runs/7")), 3);
    for link in ["lost", "loop"] {
        assert!(save_npy(path(link), &Array::full([1], 0u8).unwrap()).is_err());
    }
    assert!(links.iter().all(|(link, _)| path(link).is_symlink()));
}
