//! Workspaces in files.
#![allow(unsafe_code)]

use std::fs;
use std::path::Path;

use ndspace_arena::{Config, DebugMode, ErrorKind, Spill, Workspace};
use tempfile::tempdir;

use crate::support::*;

fn in_file(config: Config, path: &Path) -> Config {
    // SAFETY: each test has a directory of its own, and writes to no file while it is mapped.
    unsafe { config.map_file(path) }
}

#[test]
fn a_temporary_file_learns_grows_and_leaves_nothing_behind() {
    let directory = tempdir().unwrap();
    let workspace = workspace(Config::learning().map_temp_file(&directory));
    for (bytes, spills) in [(6400, 1), (6400, 1), (MIB, 2), (MIB, 2)] {
        assert_stamp(&stamped(&workspace.enter(), bytes, 7), 7);
        let stats = workspace.stats();
        assert_eq!((stats.held_bytes, stats.spills), (bytes, spills));
    }
    if cfg!(unix) {
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
    }
    if cfg!(target_os = "linux") {
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        assert_eq!(maps.matches(directory.path().to_str().unwrap()).count(), 1);
    }
}

#[test]
fn a_lease_keeps_its_file_mapped() {
    let directory = tempdir().unwrap();
    let ring = workspace(Config::circular(4096).map_temp_file(&directory));
    let lease = lease(&ring, 4096, 3);
    drop(ring);
    assert_stamp(&lease, 3);
}

#[test]
fn a_named_file_is_extended_but_never_cleared_or_shortened() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("block");
    fs::write(&path, [9; 100]).unwrap();
    for bytes in [MIB, 64] {
        let workspace = workspace(in_file(Config::strict(bytes), &path));
        drop(stamped(&workspace.enter(), 10, 1));
        drop(take(&workspace.enter(), 2 * MIB));
        workspace.learn().unwrap();
        assert_eq!(workspace.stats().capacity, bytes);
    }
    let content = fs::read(&path).unwrap();
    assert_eq!(content.len(), MIB);
    assert_eq!(
        [content[9], content[10], content[99], content[100]],
        [1, 9, 9, 0]
    );
}

#[test]
#[cfg(unix)]
fn the_disk_space_is_reserved_before_any_page_is_touched() {
    use std::os::unix::fs::MetadataExt;
    let directory = tempdir().unwrap();
    let path = directory.path().join("block");
    let _workspace = workspace(in_file(Config::strict(MIB), &path));
    assert!(fs::metadata(&path).unwrap().blocks() * 512 >= MIB as u64);
}

#[test]
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
fn a_file_that_cannot_be_so_large_is_an_error_and_stays_as_it_was() {
    if !is_rerun() {
        return rerun_alone(&[]);
    }
    let directory = tempdir().unwrap();
    let path = directory.path().join("block");
    fs::write(&path, "kept").unwrap();
    let limit = libc::rlimit {
        rlim_cur: MIB as u64,
        rlim_max: MIB as u64,
    };
    // SAFETY: the call only reads the struct.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &limit) }, 0);
    for (bytes, cause) in [(1 << 60, "bytes free"), (2 * MIB, "ulimit")] {
        let error = Workspace::new(&in_file(Config::strict(bytes), &path)).unwrap_err();
        assert_error(&error, ErrorKind::Io, &["block", cause, &bytes.to_string()]);
        assert_eq!(fs::read(&path).unwrap(), b"kept");
    }

    let workspace = workspace(Config::learning().map_temp_file(&directory));
    for bytes in [64, 2 * MIB, 64] {
        assert_stamp(&stamped(&workspace.enter(), bytes, 1), 1);
        assert_eq!(workspace.stats().held_bytes, 64);
    }
}

#[test]
fn unusable_files_are_refused_by_name() {
    let directory = tempdir().unwrap();
    let (path, missing) = (
        directory.path().join("block"),
        directory.path().join("missing"),
    );
    let strict = || Config::strict(64);
    let first = workspace(in_file(strict(), &path));
    for (config, kind, fact) in [
        (in_file(strict(), &path), ErrorKind::Io, "locked"),
        (strict().map_temp_file(&missing), ErrorKind::Io, "missing"),
        (
            in_file(strict(), directory.path()),
            ErrorKind::Io,
            "the file",
        ),
        (
            in_file(Config::learning(), &path),
            ErrorKind::Config,
            "fixed size",
        ),
        (
            in_file(strict().spill(Spill::Reallocate), &path),
            ErrorKind::Config,
            "fixed size",
        ),
        (
            in_file(strict().debug(DebugMode::Poison), &path),
            ErrorKind::Config,
            "wipe",
        ),
    ] {
        assert_error(&Workspace::new(&config).unwrap_err(), kind, &[fact]);
    }
    drop(first);
}

#[test]
#[cfg(target_os = "linux")]
fn a_forked_childs_writes_are_its_own() {
    if !is_rerun() {
        return rerun_alone(&[]);
    }
    let directory = tempdir().unwrap();
    let scope = workspace(Config::strict(MIB).map_temp_file(&directory)).enter();
    let buffer = stamped(&scope, MIB, 1);
    let (start, mut status) = (buffer.as_ptr(), -1);
    // SAFETY: the child only uses the buffer, and exits without running any handler.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            let before = start.add(MIB - 1).read_volatile();
            start.write_bytes(2, MIB);
            libc::_exit(i32::from(before != 1 || start.read_volatile() != 2));
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    assert_eq!(status, 0);
    assert_stamp(&buffer, 1);
}
