//! The jobs of `worker.rs` that fuse an expression.

use std::{fs, hint::black_box};

use ndspace::{Term, prelude::*};

use crate::expressions::{eight_ops, fractions};
use crate::job::{Block, Job, Outcome, time};
use crate::ours::arrays::{operands, per_cycle};
use crate::patterns::checksum;

/// The 64 ops of `patterns::chain`.
pub fn chain(config: &Config, len: usize) -> Outcome<Box<dyn Job>> {
    per_cycle(config, operands(len)?, |a, b| {
        Array::fuse([a, b], |[a, b]| (0..32).fold(a, |x, _| x * 0.9 + b))
    })
}

type Expression = for<'s> fn([&Array<'s>; 3]) -> Result<Array<'s>>;

/// Eight ops around `function`, fused or one by one.
pub fn eight(config: &Config, function: &str, len: usize, way: &str) -> Outcome<Box<dyn Job>> {
    macro_rules! ways {
        ($method:ident, $consuming:ident) => {
            match way {
                "fused" => |x| Array::fuse(x, |[a, b, c]| eight_ops!(a, b, c, Term::$method)),
                _ => {
                    |[a, b, c]| Ok(eight_ops!(a, b, c, |x| Array::$consuming(x).expect("in place")))
                }
            }
        };
    }
    let expression: Expression = match function {
        "sqrt" => ways!(sqrt, into_sqrt),
        "exp" => ways!(exp, into_exp),
        "tanh" => ways!(tanh, into_tanh),
        _ => return Err(format!("unknown function {function}").into()),
    };
    let [a, b, c] = fractions(len).map(|values| Array::from_slice([len], &values));
    Ok(Box::new(Eight {
        inputs: [a?, b?, c?],
        workspace: Workspace::new(config)?,
        expression,
    }))
}

struct Eight {
    inputs: [Array<'static>; 3],
    workspace: Workspace,
    expression: Expression,
}

impl Eight {
    fn cycle<R>(&self, read: impl Fn(&[f32]) -> R) -> Result<R> {
        self.workspace.scoped(|scope| {
            let inputs = self.inputs.each_ref().map(|x| x.within(scope));
            Ok(read((self.expression)(inputs.each_ref())?.as_slice()?))
        })
    }
}

impl Job for Eight {
    /// Only a run of no steps gives the checksum, whose cycle would hide the first from `memory`.
    fn run(&mut self, steps: u64) -> Outcome<Block> {
        let time = time(steps, || self.cycle(|result| _ = black_box(result)))?;
        Ok((
            time,
            if steps == 0 {
                self.cycle(checksum)?
            } else {
                0.0
            },
        ))
    }

    /// The workspace's peak, and how far resident memory rises, over a new job's first cycles.
    fn memory(&mut self) -> Outcome<Vec<usize>> {
        fs::write("/proc/self/clear_refs", "5")?;
        let before = peak_resident()?;
        self.run(3)?;
        let live = self.workspace.stats().peak_live_bytes;
        Ok(vec![live, peak_resident()? - before])
    }
}

/// The peak of resident memory, less the pages of the program's own code.
fn peak_resident() -> Outcome<usize> {
    let status = fs::read_to_string("/proc/self/status")?;
    let bytes = |key| {
        let rest = status.split_once(key).map(|(_, rest)| rest);
        let kib = rest.and_then(|rest| rest.split_whitespace().next()?.parse::<usize>().ok());
        kib.map(|kib| kib << 10)
            .ok_or(format!("no {key} in /proc/self/status"))
    };
    Ok(bytes("VmHWM:")? - bytes("RssFile:")?)
}
