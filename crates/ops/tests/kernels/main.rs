//! Every kernel against a plain reference, on every instruction set that the machine has.

mod bit_mask;
mod edges;
mod elementwise;
mod fuse;
mod image;
mod maths;
mod matmul;
mod optim;
mod reduce;
mod sequence;
mod softmax;
mod support;
mod widened;

use std::env;
use std::process::Command;

use ndspace_ops::Isa;

/// A process keeps its instruction set, so the others each get a process of their own.
/// With `NDSPACE_ISA` set, only that one is tested.
#[test]
fn every_other_instruction_set() {
    if let Ok(name) = env::var("NDSPACE_ISA") {
        return assert_eq!(Isa::active().to_string(), name);
    }
    assert_eq!(Some(Isa::active()), Isa::available().next());
    for isa in Isa::available().skip(1) {
        let run = Command::new(env::current_exe().unwrap())
            .env("NDSPACE_ISA", isa.to_string())
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&run.stdout);
        assert!(run.status.success(), "on {isa}: {}\n{report}", run.status);
        assert!(
            report.contains("matmul::"),
            "on {isa}, no kernel was tested:\n{report}"
        );
    }
}
