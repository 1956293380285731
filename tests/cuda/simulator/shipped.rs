//! What runs is the PTX that ships.

use std::fs;

use ndspace::prelude::*;

use super::ptx;
use crate::{ops::compare_all, support::*};

#[test]
fn ptx_that_differs_from_its_source_fails() {
    let planted = simulated().set("SIM_REPLACE", "sqrt.rn.f32=rcp.rn.f32");
    planted.run(|| {
        compare_all("unary f64")?;
        fails(compare_all("unary f32"), ErrorKind::Device, &["on the CPU"]);
        Ok(())
    });
}

#[test]
fn every_entry_point_can_be_decoded() {
    simulated().run(|| {
        ptx::enter()?;
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/cuda/ptx");
        let mut decoded = 0;
        for file in fs::read_dir(folder).unwrap() {
            let text = fs::read_to_string(file.unwrap().path()).unwrap();
            let headings = text.split(".entry ").skip(1);
            let entries: Vec<_> = headings.filter_map(|rest| rest.split('(').next()).collect();
            decoded += ptx::load(&text, &entries).len();
        }
        assert!(decoded > 100);
        Ok(())
    });
}
