//! `check_steady` finds the allocations that no workspace counts.

use std::hint::black_box;

use ndspace::prelude::*;
use ndspace::{Routed, check_steady};

#[global_allocator]
static HEAP: Routed = Routed::new(std::alloc::System);

#[test]
fn it_catches_constructors_detach_and_vectors() -> Result<()> {
    let workspace = Workspace::new(&Config::learning().forbid_heap_after(0))?;
    let x = Array::<f32>::ones([64])?;
    let check = |extra: fn(&Array<'_, f32>) -> Result<()>| {
        check_steady(2, 3, || {
            workspace.scoped(|scope| extra(&x.within(scope).sqrt()?))
        })
    };
    check(|y| y.exp().map(drop))?;

    let errors = [
        ("ones", check(|_| Array::<f32>::ones([64]).map(drop))),
        ("detach", check(|y| y.detach().map(drop))),
        (
            "256 bytes",
            check(|_| {
                black_box(vec![1.0f32; 64]);
                Ok(())
            }),
        ),
    ];
    for (fact, outcome) in errors {
        let text = outcome.unwrap_err().to_string();
        assert!(
            text.contains(fact) && text.contains("it_catches_constructors"),
            "{text}"
        );
    }
    assert_eq!(workspace.stats().heap_fallbacks, 0);
    Ok(())
}
