//! Writes the reports that `browser.py` opens into the folder given.

use std::panic::Location;
use std::path::PathBuf;

use ndspace_arena::raw::{Home, Labeller, LayerHint, Request, SharedBuffer, describe};
use ndspace_arena::{Config, Footprint, Memory, Result, Scope, Workspace};

const HOSTILE: &str = r#"</title></script><!--<script>window.ran=1</script><img src=x onerror="window.ran=1">'\&amp;"#;

#[track_caller]
fn floats<'s>(home: Home<'s>, op: &'static str, shape: &[usize]) -> Result<SharedBuffer<'s>> {
    let request = Request {
        bytes: 4 * shape.iter().product::<usize>(),
        op,
        shape,
        caller: Location::caller(),
        heap_is_asked_for: false,
    };
    SharedBuffer::allocate(home, Memory::host(), &request)
}

/// Two buffers that fit 96 KiB, one that spills, and a heap fallback.
fn trouble(scope: &Scope, [first, second, third, fourth]: [&'static str; 4]) -> Result<()> {
    let home = Home::of(scope);
    let _first = floats(home, first, &[128, 128])?;
    let _second = floats(home, second, &[64, 128])?;
    drop(floats(home, third, &[96, 128])?);
    floats(Home::HEAP, fourth, &[10]).map(drop)
}

fn crowd(scope: &Scope) -> Result<()> {
    let mut held: Vec<_> = (0..997).map(|_| None).collect();
    for index in 0..100_000usize {
        let op = ["matmul", "relu", "add", "tanh"][index % 4];
        let shape = [1 + index * 7919 % 61, 16];
        held[index * index % 997] = Some(floats(Home::of(scope), op, &shape)?);
    }
    Ok(())
}

fn main() -> Result<()> {
    let folder = PathBuf::from(std::env::args_os().nth(1).expect("a folder is given"));
    let write = |file: &str, id: &str, bytes: usize, cycle: fn(&Scope) -> Result<()>| {
        let workspace = Workspace::named(id, &Config::strict(bytes))?;
        workspace.record();
        workspace.scoped(cycle)?;
        let mut recording = workspace.take_recording()?;
        let names = [(0, vec![format!("{HOSTILE}.weight")])];
        describe(&mut recording, Footprint::default(), &names.into());
        recording.save(folder.join(file).with_extension("html"))?;
        recording.save(folder.join(file).with_extension("svg"))
    };
    write("trouble", "too small", 96 << 10, |scope| {
        trouble(scope, ["matmul", "relu", "concat", "sqrt"])
    })?;
    write("hostile", HOSTILE, 96 << 10, |scope| {
        let labeller = Labeller::of(scope).expect("the cycle is recorded");
        labeller.switch(labeller.inner(LayerHint::Holds(0, "weight".into())), 0);
        trouble(scope, [HOSTILE; 4])
    })?;
    write("crowd", "crowd", 2 << 20, crowd)?;
    write("empty", "empty", 0, |_| Ok(()))
}
