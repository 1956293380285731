use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// The live ranges by offset.
#[derive(Default)]
struct Model(BTreeMap<usize, (usize, Range)>);

impl Model {
    fn top(&self) -> usize {
        let last = self.0.last_key_value();
        last.map_or(0, |(offset, (size, _))| offset + size)
    }

    /// The gaps as offset and size. Panics on an overlap.
    fn holes(&self) -> Vec<(usize, usize)> {
        let mut end = 0;
        let gaps = self.0.iter().map(|(&offset, &(size, _))| {
            let gap = (end, offset.checked_sub(end).expect("ranges overlap"));
            end = offset + size;
            gap
        });
        gaps.filter(|&(_, size)| size > 0).collect()
    }

    fn add(&mut self, placer: &Placer, range: Range, size: usize) {
        assert_eq!(placer.size(range), size);
        assert!(self.0.insert(placer.offset(range), (size, range)).is_none());
    }

    fn check(&self, placer: &Placer) {
        let mut listed = Vec::new();
        if placer.latest_hole != END {
            let hole = placer.node(placer.latest_hole);
            listed.push((hole.offset, hole.size));
        }
        for class in successors(Some(0), |&class| placer.class_above(class)).skip(1) {
            assert_ne!(placer.heads[class], END, "a bitmap marks an empty class");
            for (_, hole) in placer.holes(class) {
                assert_eq!(class_of(hole.size), class);
                listed.push((hole.offset, hole.size));
            }
        }
        listed.sort_unstable();
        assert_eq!(listed, self.holes());
        assert_eq!(placer.top(), self.top());
    }
}

fn sizes() -> impl Strategy<Value = usize> {
    prop_oneof![1..6usize, 1000..1040usize, 1..100_000usize].prop_map(|units| units * 64)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_placer_agrees_with_a_plain_model(
        steps in prop::collection::vec((0..100u8, sizes(), 0..1000usize), 0..200),
    ) {
        let (mut placer, mut model) = (Placer::new(), Model::default());
        for (action, size, pick) in steps {
            let picked = model.0.keys().nth(pick % model.0.len().max(1)).copied();
            match (action, picked) {
                (0, _) => {
                    placer.clear();
                    model.0.clear();
                }
                (1..40, Some(offset)) => placer.release(model.0.remove(&offset).unwrap().1),
                (40..45, Some(offset)) => {
                    let (whole, range) = model.0.remove(&offset).unwrap();
                    if let Some(rest) = placer.split(range, 64) {
                        model.add(&placer, rest, whole - 64);
                    }
                    model.add(&placer, range, 64);
                }
                (45..55, _) => {
                    let limit = pick << 14;
                    if let Some(slot) = placer.place_slot(size, limit) {
                        prop_assert_eq!(placer.offset(slot) % size, 0);
                        prop_assert!(placer.offset(slot) + size <= limit);
                        model.add(&placer, slot, size);
                    }
                }
                (55..60, _) => prop_assert_eq!(placer.place(size, size - 1), None),
                (60..70, Some(offset)) if placer.would_retake(model.0[&offset].1) => {
                    let (size, range) = model.0[&offset];
                    placer.release(range);
                    prop_assert_eq!(placer.place(size, usize::MAX), Some(range));
                    prop_assert_eq!((placer.offset(range), placer.latest_hole), (offset, END));
                }
                _ => {
                    let range = placer.place(size, usize::MAX).unwrap();
                    let (offset, holes) = (placer.offset(range), model.holes());
                    match holes.iter().map(|hole| hole.1).filter(|&hole| hole >= size).min() {
                        None => prop_assert_eq!(offset, model.top()),
                        Some(best) => {
                            let taken = holes.iter().find(|hole| hole.0 == offset).unwrap().1;
                            let slack = if best == size { 0 } else { best / STEPS };
                            prop_assert!(taken <= best + slack);
                        }
                    }
                    model.add(&placer, range, size);
                }
            }
            model.check(&placer);
        }
    }
}

#[test]
fn offsets_do_not_overflow() {
    let mut placer = Placer::new();
    let huge = placer.place(usize::MAX - 127, usize::MAX).unwrap();
    placer.place(64, usize::MAX).unwrap();
    assert_eq!(placer.place(64, usize::MAX), None);
    assert_eq!(placer.place_slot(128, usize::MAX), None);
    placer.release(huge);
    let small = placer.place(64, usize::MAX).unwrap();
    assert_eq!(placer.offset(small), 0);
}
