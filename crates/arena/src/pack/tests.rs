//! The search alone. Through `pack`, another attempt would hide most faults in its pruning.

use super::{
    Effort,
    meter::EffortMeter,
    problem::Item,
    random::Random,
    search::{Attempt, Outcome},
};

/// Drops random items under `height` until hardly any room is left, so they are known to fit.
fn fill(ground: &[usize], height: usize, random: &mut Random) -> Vec<Item> {
    let (mut levels, mut items) = (ground.to_vec(), Vec::new());
    for round in 0..400 {
        let start = random.below(ground.len());
        let end = ground.len().min(start + 1 + random.below(6));
        let size = 1 + random.below(4);
        let below = &mut levels[start..end];
        let top = size + below.iter().max().unwrap();
        let gaps: usize = below.iter().map(|level| top - size - level).sum();
        if top <= height && gaps <= round % 4 && (below.len() > 1 || round > 100) {
            below.fill(top);
            items.push(Item { start, end, size });
        }
    }
    items.sort_by_key(Item::key);
    items
}

#[test]
fn the_search_finds_a_packing_whenever_there_is_one() {
    let random = &mut Random::default();
    for case in 0..3000 {
        let ground = Vec::from_iter((0..5 + case % 10).map(|_| random.below(1 + case % 3)));
        let height = 6 + random.below(6);
        let items = fill(&ground, height, random);
        let scores = Vec::from_iter(items.iter().map(|_| random.below(10_000) as u32));
        let attempt = Attempt {
            items: &items,
            ground: &ground,
            height,
            scores: &scores,
            tight: 1.0,
            most_dead_ends: u64::MAX,
        };
        let Outcome::Packed(offsets) = attempt.run(&mut EffortMeter::new(Effort::Steps(u64::MAX)))
        else {
            panic!("case {case} was ruled out");
        };
        assert!(
            items
                .iter()
                .zip(offsets)
                .all(|(item, offset)| offset + item.size <= height)
        );
    }
}
