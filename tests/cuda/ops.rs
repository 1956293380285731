//! Every op against the CPU.

use std::{collections::HashSet, fs};

use ndspace::prelude::*;

use crate::{
    gpu_cases::{CASES, compare},
    support::*,
};

/// Runs the cases whose names contain `filter`, and checks that they give all their memory back.
pub fn compare_all(filter: &str) -> Result<()> {
    let device = Device::cuda(1)?;
    // cuBLAS takes its one buffer when it is first asked for.
    device.uses_cublas();
    let fixed = count("live_blocks");
    for (_, case) in CASES.iter().filter(|(name, _)| name.contains(filter)) {
        compare(*case, &device)?;
    }
    assert!(count("launches") > 0);
    assert_eq!(count("live_blocks"), fixed);
    Ok(())
}

#[test]
fn every_op_matches_the_cpu_and_every_kernel_is_reached() {
    simulated().run(|| {
        Device::cuda(1)?;
        let Trace { launches, cublas } = trace(|| compare_all(""))?;
        assert!(cublas.is_empty());
        let untyped = |entry: &str| entry.rsplit_once('_').unwrap().0.to_owned();
        let reached = HashSet::<_>::from_iter(launches.iter().map(|it| untyped(&it.kernel)));
        for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/cuda/ptx"))? {
            for rest in fs::read_to_string(file?.path())?.split(".entry ").skip(1) {
                let kernel = untyped(rest.split_once('(').unwrap().0);
                assert!(reached.contains(&kernel), "no case launches {kernel}");
            }
        }
        Ok(())
    });
}

#[test]
fn constant_huge_and_infinite_values_are_handled() {
    simulated().run(|| crate::numerics::check_all(&Device::cuda(0)?));
}

#[test]
fn every_op_matches_the_cpu_with_threads_in_reverse() {
    simulated().set("SIM_REVERSE", "1").run(|| compare_all(""));
}

#[test]
fn products_match_the_cpu_through_cublas() {
    with_cublas().run(|| {
        compare_all("matmul")?;
        compare_all("training")?;
        assert!(count("gemms") > 200);
        Ok(())
    });
}

#[test]
fn cublas_reads_transposed_and_padded_operands_where_they_lie() {
    with_cublas().run(|| {
        let scope = Workspace::new(&Config::strict(1 << 20).on(&Device::cuda(0)?))?.enter();
        let x = Array::<f32>::ones_in([8, 8], &scope)?;
        assert!(x.device().uses_cublas());
        let allocations = count("allocations");
        assert_eq!(x.t().matmul(&x.slice(1, 2..5)?)?.sum()?, 192.0);
        assert_eq!((count("gemms"), count("allocations")), (1, allocations));
        assert_eq!(scope.workspace().stats().peak_live_bytes, 2 * 256);
        Ok(())
    });
}

#[test]
fn a_missing_barrier_fails() {
    for (order, case) in [
        ("0", "matmul f32"),
        ("1", "matmul f32"),
        ("0", "reductions"),
        ("0", "softmax f32"),
    ] {
        let process = simulated()
            .set("SIM_IGNORE", "__syncthreads")
            .set("SIM_REVERSE", order);
        let process = process.set("CASE", case);
        process.is_stopped(&["a race"], || compare_all(case));
    }
}
