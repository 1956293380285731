#[allow(dead_code)]
#[path = "../../examples/gpt2/model/mod.rs"]
mod model;

use std::collections::HashSet;

use ndspace::{DType, prelude::*};

use crate::harness::{Fixture, fixtures};

#[test]
fn a_tiny_model_generates_what_transformers_does() -> Result<()> {
    let mut fixture = Fixture::open("gpt2");
    let (mut ids, want) = (
        fixture.array::<u32>("prompt").to_vec()?,
        fixture.array::<u32>("continuation").to_vec()?,
    );
    assert!(
        HashSet::<_>::from_iter(&want).len() > 5,
        "the reference must not be stuck: {want:?}"
    );
    let model = model::Gpt2::load(&fixtures().join("tiny-gpt2"), DType::F32, &Device::cpu())?;
    let (outer, inner) = (
        Workspace::new(&Config::learning())?.enter(),
        Workspace::new(&Config::learning())?,
    );
    let mut cache = model.cache(ids.len(), want.len(), &outer)?;
    for want in want {
        ids = vec![inner.scoped(|scope| model.next_token(&ids, &mut cache, scope))?];
        assert_eq!(ids, [want]);
    }
    let refusal = model.cache(81, 1, &outer).err().unwrap().to_string();
    assert!(
        refusal.contains("81") && refusal.contains("80"),
        "{refusal}"
    );
    Ok(())
}
