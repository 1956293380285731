//! Good files, cut short and changed at random, never make a reader panic or overspend.

use std::fs;

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed, TestRunner},
};

use crate::{
    readers,
    support::{allocated, fixture},
};

fn survives_mutation(name: &str, reader: fn(&[u8]) -> bool) -> Vec<u8> {
    let good = fs::read(fixture(name)).unwrap();
    assert!(reader(&good));
    let config = Config {
        cases: 500,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::default()
    };
    let byte = prop_oneof![any::<u8>(), select(&b"\0\xff0199-.,;e\"'()[]{} \n"[..])];
    let edits = vec((any::<Index>(), 0..3, byte), 1..5);
    let outcome = TestRunner::new(config).run(&edits, |edits| {
        let mut bytes = good.clone();
        for (index, kind, byte) in edits {
            let at = index.index(bytes.len());
            match kind {
                0 => bytes[at] = byte,
                1 => bytes.insert(at, byte),
                _ => drop(bytes.remove(at)),
            }
        }
        prop_assert!(allocated(|| reader(&bytes)).1 < 4 << 20);
        Ok(())
    });
    outcome.unwrap();
    good
}

#[test]
fn binary_formats_survive_changes_and_refuse_every_truncation() {
    let check = |name, reader: fn(&[u8]) -> bool| {
        let good = survives_mutation(name, reader);
        assert!((0..good.len()).all(|len| !reader(&good[..len])), "{name}");
    };
    check("small.idx", readers::idx);
    check("small.idx.gz", readers::idx);
    check("fortran_big_endian.npy", readers::npy);
    check("numpy.npz", readers::npz);
    check("torch.safetensors", readers::safetensors);
}

#[test]
fn tables_survive_changes() {
    survives_mutation("table.csv", readers::csv);
}
