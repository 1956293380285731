//! The warning about a build without optimisation. It comes once in a process, so this test has its
//! own. `cargo test` optimises the kernels, and `.ci/loom` runs this without.

use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

struct Messages(Arc<Mutex<Vec<String>>>);

impl Subscriber for Messages {
    fn event(&self, event: &Event<'_>) {
        let mut messages = self.0.lock().unwrap();
        event.record(&mut |_: &Field, value: &dyn Debug| messages.push(format!("{value:?}")));
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn only_an_unoptimised_build_warns_and_only_once() {
    let messages = Arc::default();
    tracing::subscriber::with_default(Messages(Arc::clone(&messages)), || {
        ndspace_ops::dot(&[1.0_f32], &[2.0]);
        ndspace_ops::dot(&[1.0_f64], &[2.0]);
    });
    let messages = messages.lock().unwrap();
    assert_eq!(
        messages.len(),
        usize::from(cfg!(unoptimised)),
        "{messages:?}"
    );
    let cure = "\n[profile.dev.package.\"*\"]\nopt-level = 2";
    assert!(messages.iter().all(|message| message.ends_with(cure)));
}
