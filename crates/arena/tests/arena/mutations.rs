//! A plan is never trusted: cycles that differ from the recorded one in every way stay correct.

use ndspace_arena::{Config, DebugMode, Learning, Spill, Workspace};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::program::{SLOTS, Step, run};
use crate::source::TestSource;
use crate::steady::allocations;
use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Mutation {
    KeptLonger,
    FreedEarlier,
    Larger,
    Smaller,
    Added,
    Missing,
    DroppedElsewhere,
    Forgotten,
    Panic,
}

/// Those that keep to one thread and do not unwind, and so use no heap themselves.
const QUIET: [Mutation; 6] = {
    use Mutation::*;
    [KeptLonger, FreedEarlier, Larger, Smaller, Added, Missing]
};

type Change = (Mutation, Index, Index);

fn mutate(cycle: &[Step], changes: &[Change]) -> Vec<Step> {
    let mut steps = cycle.to_vec();
    for (spare, (mutation, which, place)) in (SLOTS / 2..).zip(changes) {
        let takes = steps
            .iter()
            .enumerate()
            .filter_map(|(at, step)| match step {
                Step::Take(slot, bytes) => Some((at, *slot, *bytes)),
                _ => None,
            });
        let (born, slot, bytes) = *which.get(&takes.collect::<Vec<_>>());
        let freed = steps.iter().position(|&step| step == Step::Free(slot));
        let between = |from: usize, to: usize| from + place.index(to - from + 1);
        match (mutation, freed) {
            (Mutation::KeptLonger, Some(at)) => {
                let to = between(at, steps.len() - 1);
                steps[at..=to].rotate_left(1);
            }
            (Mutation::FreedEarlier, Some(at)) => steps[between(born + 1, at)..=at].rotate_right(1),
            (Mutation::DroppedElsewhere, Some(at)) => steps[at] = Step::FreeElsewhere(slot),
            (Mutation::Forgotten, Some(at)) => steps[at] = Step::Forget(slot),
            (Mutation::Larger, _) => steps[born] = Step::Take(slot, bytes + between(1, 2000)),
            (Mutation::Smaller, _) => steps[born] = Step::Take(slot, between(1, bytes)),
            (Mutation::Missing, _) => steps[born] = Step::Free(spare),
            (Mutation::Panic, _) => steps.insert(between(0, steps.len()), Step::Panic),
            (Mutation::Added, _) => {
                steps.insert(between(born, steps.len()), Step::Free(spare));
                steps.insert(born, Step::Take(spare, bytes));
            }
            (_, None) => {}
        }
    }
    steps
}

/// Each buffer is freed some steps after it is taken. Sizes repeat, as they do in a model.
fn cycle() -> impl Strategy<Value = Vec<Step>> {
    let bytes = prop_oneof![select(&[256, 512, 1024]), 1..2000usize];
    prop::collection::vec((bytes, 0..8usize), 4..14).prop_map(|buffers| {
        let mut timed = Vec::new();
        for (slot, (bytes, life)) in buffers.into_iter().enumerate() {
            timed.push((2 * slot, Step::Take(slot, bytes)));
            timed.push((2 * (slot + life) + 1, Step::Free(slot)));
        }
        timed.sort_by_key(|&(time, _)| time);
        timed.into_iter().map(|(_, step)| step).collect()
    })
}

fn variants(mutations: Vec<Mutation>) -> impl Strategy<Value = Vec<Vec<Change>>> {
    let change = (select(mutations), any::<Index>(), any::<Index>());
    prop::collection::vec(prop::collection::vec(change, 1..3), 1..6)
}

fn any_variants() -> impl Strategy<Value = Vec<Vec<Change>>> {
    use Mutation::*;
    variants([&QUIET[..], &[DroppedElsewhere, Forgotten, Panic]].concat())
}

fn counts(workspace: &Workspace) -> (u64, u64) {
    let replayed = workspace.plans().unwrap().replayed_cycles;
    (replayed, workspace.stats().spills)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 192,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn mutated_cycles_are_safe_and_the_plan_survives(cycle in cycle(), variants in any_variants()) {
        let [planned, learning] = [Config::planned(), Config::learning()].map(workspace);
        let run_both = |steps: &[Step]| [&planned, &learning].iter().for_each(|one| run(one, steps));
        run_both(&cycle);
        prop_assert!(planned.stats().capacity <= learning.stats().capacity);
        // From now on the plan is replayed exactly, so each mutant leaves it midway.
        run_both(&cycle);
        for changes in &variants {
            let mutant = mutate(&cycle, changes);
            run_both(&mutant);
            let (replayed, spills) = counts(&planned);
            run_both(&cycle);
            prop_assert_eq!(counts(&planned), (replayed + 1, spills));
        }
        let (planned, learning) = (planned.stats(), learning.stats());
        prop_assert_eq!(planned.required_bytes, learning.required_bytes);
        prop_assert_eq!(planned.peak_live_bytes, learning.peak_live_bytes);
        prop_assert_eq!((planned.live_bytes, planned.held_bytes), (0, planned.capacity));
    }

    #[test]
    fn they_are_safe_under_every_policy(
        cycle in cycle(),
        variants in any_variants(),
        config in select(vec![
            Config::planned().spill(Spill::External),
            Config::planned().max_size(2048),
            Config::planned().min_size(MIB),
            Config::planned().limit(MIB).overallocate(0.5),
            Config::planned().shrink_after(1),
            Config::planned().learn(Learning::OverTime { cycles: 3 }),
            Config::planned().debug(DebugMode::Poison),
            Config::planned().debug(DebugMode::SpillEverything),
            Config::planned().on(TestSource::device(0)),
        ]),
    ) {
        let workspace = workspace(config);
        for (turn, changes) in variants.iter().enumerate() {
            (0..3).for_each(|_| run(&workspace, &cycle));
            run(&workspace, &mutate(&cycle, changes));
            if turn == 2 {
                workspace.trim().unwrap();
            }
        }
        let stats = workspace.stats();
        prop_assert_eq!((stats.live_bytes, stats.held_bytes), (0, stats.capacity));
    }

    #[test]
    fn smaller_requests_keep_to_the_plan(cycle in cycle(), changes in variants(vec![Mutation::Smaller])) {
        let workspace = workspace(Config::planned());
        run(&workspace, &cycle);
        let (_, spills) = counts(&workspace);
        run(&workspace, &mutate(&cycle, &changes.concat()));
        prop_assert_eq!(counts(&workspace), (1, spills));
    }

    #[test]
    fn a_round_of_different_cycles_settles(
        cycles in prop::collection::vec(cycle(), 1..4),
        variants in variants(QUIET.to_vec()),
    ) {
        let mut round: Vec<_> = variants.iter().map(|changes| mutate(&cycles[0], changes)).collect();
        round.extend(cycles);
        let workspace = workspace(Config::planned());
        let turn = || round.iter().for_each(|cycle| run(&workspace, cycle));
        // A new plan can move the others, and so make one more cycle spill in the next round.
        (0..3).for_each(|_| turn());
        prop_assert_eq!(allocations(|| (0..2).for_each(|_| turn())), 0);
    }
}
