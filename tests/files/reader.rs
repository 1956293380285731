//! A checkpoint, restored from any bytes. The fuzz target in `fuzz/` shares this.

use ndspace::{files::Source, prelude::*};

/// The parts of the model in the version 1 fixture.
struct Parts {
    hidden: Linear,
    out: Linear,
    centre: State,
}
module!(Parts {
    hidden,
    out,
    centre
});

/// Whether the file was accepted. It panics if a refusal changed anything.
pub fn checkpoint(bytes: &[u8]) -> bool {
    let init = &mut Init::new(0, &Device::cpu());
    let mut model = Parts {
        hidden: Linear::new(3, 8, init).unwrap(),
        out: Linear::new(8, 2, init).unwrap(),
        centre: State::new(Array::zeros([3]).unwrap()),
    };
    let mut adam = Adam::new(&model, 0.5).unwrap();
    let before = model.hidden.weight.value().to_vec().unwrap();
    let open = Checkpoint::open(Source::bytes("input", bytes.to_vec()));
    let Err(error) = open.and_then(|mut open| open.restore(&mut model, &mut adam)) else {
        return true;
    };
    let message = error.to_string();
    assert!(
        message.starts_with("input") && !message.contains('\n'),
        "{message}"
    );
    assert_eq!(model.hidden.weight.value().to_vec().unwrap(), before);
    assert_eq!((adam.steps(), adam.lr()), (0, 0.5));
    false
}
