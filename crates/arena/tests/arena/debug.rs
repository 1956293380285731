//! The debug modes.
#![allow(unsafe_code)]

use std::{env, fs, mem, thread};

use ndspace_arena::{Config, DebugMode, ErrorKind, Spill, Workspace};

use crate::source::TestSource;
use crate::support::*;

#[test]
fn spilling_everything_gives_each_buffer_exactly_its_bytes() {
    for config in [
        Config::learning(),
        Config::strict(MIB).spill(Spill::Fail),
        Config::circular(MIB),
    ] {
        let source = TestSource::pinned();
        let workspace = workspace(config.on(source).debug(DebugMode::SpillEverything));
        for _ in 0..2 {
            let scope = workspace.enter();
            let buffers = [0, 1, 100].map(|bytes| stamped(&scope, bytes, 1));
            assert!(buffers[2].is_attached());
            assert_eq!(source.held(), 101);
        }
        let stats = workspace.stats();
        assert_eq!(
            (stats.capacity, stats.spills, stats.required_bytes),
            (0, 4, 192)
        );
    }
}

#[test]
fn bypass_takes_no_block() {
    let scope = workspace(Config::strict(MIB).debug(DebugMode::Bypass)).enter();
    assert!(!take(&scope, 64).is_attached());
    assert_eq!(scope.workspace().stats(), Default::default());
}

/// The first byte of the block, which a new buffer shows as the last one left it.
fn first_byte(workspace: &Workspace) -> u8 {
    // SAFETY: poison or a stamp has initialised the byte.
    unsafe { take(&workspace.enter(), 1).as_ptr().read() }
}

#[test]
fn poison_covers_new_dropped_and_forgotten_bytes() {
    for config in [Config::strict(64), Config::circular(64)] {
        let workspace = workspace(config.debug(DebugMode::Poison));
        assert_eq!(first_byte(&workspace), 0xFF);
        let scope = workspace.enter();
        let buffer = stamped(&scope, 64, 1);
        drop(buffer.clone());
        assert_stamp(&buffer, 1);
        thread::scope(|threads| drop(threads.spawn(|| drop(buffer))));
        assert_eq!(first_byte(&workspace), 0xFF);
    }
    let workspace = workspace(Config::strict(64).debug(DebugMode::Poison));
    let scope = workspace.enter();
    mem::forget([64, 640].map(|bytes| stamped(&scope, bytes, 1)));
    drop(scope);
    assert_eq!(first_byte(&workspace), 0xFF);
}

#[test]
fn the_variable_sets_the_modes_of_every_workspace() {
    const LISTS: [&str; 6] = ["spill", "Bypass", " poison, spill ", "", "off", "spil"];
    if !is_rerun() {
        return LISTS
            .iter()
            .for_each(|list| rerun_alone(&[("NDSPACE_DEBUG", list)]));
    }
    let config = Config::strict(MIB);
    let outcome = named("DEBUGGED", &config).and_then(|_| named("DEBUGGED", &config));
    let outcome = outcome.map(|workspace| {
        let is_attached = take(&workspace.enter(), 64).is_attached();
        (is_attached, workspace.stats().spills)
    });
    match env::var("NDSPACE_DEBUG").unwrap().as_str() {
        "spil" => assert_error(
            &outcome.unwrap_err(),
            ErrorKind::Config,
            &["NDSPACE_DEBUG", "\"spil\""],
        ),
        "" | "off" => assert_eq!(outcome.unwrap(), (true, 0)),
        "Bypass" => assert_eq!(outcome.unwrap(), (false, 0)),
        _ => assert_eq!(outcome.unwrap(), (true, 1)),
    }
}

#[test]
fn poison_from_the_variable_spares_devices_and_named_files() {
    if !is_rerun() {
        return rerun_alone(&[("NDSPACE_DEBUG", "poison")]);
    }
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("block");
    let strict = Config::strict(256);
    // SAFETY: nothing else uses the file.
    let in_file = unsafe { strict.clone().map_file(&path) };
    let on_device = strict.clone().on(TestSource::device(0));
    for (config, left) in [(strict, 0xFF), (on_device, 1), (in_file, 1)] {
        let workspace = workspace(config);
        drop(stamped(&workspace.enter(), 64, 1));
        assert_eq!(first_byte(&workspace), left);
    }
    assert_eq!(fs::read(&path).unwrap()[63..65], [1, 0]);
}
