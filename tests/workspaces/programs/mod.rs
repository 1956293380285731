//! Random programs over three workspaces of any policy, against a plain model.

mod flaky;
mod model;
mod world;

use std::time::Duration;

use ndspace::prelude::*;
use proptest::prelude::*;
use proptest::test_runner::{Config as Cases, RngSeed};

use model::Kind;
use world::{Action, Policy, Step, World};

fn policy() -> impl Strategy<Value = Policy> {
    let spills = [
        Spill::External,
        Spill::Reallocate,
        Spill::Fail,
        Spill::Wait(Duration::ZERO),
    ];
    let over_time = Learning::OverTime { cycles: 2 };
    let learnings = [
        Learning::Off,
        Learning::FirstLoop,
        over_time,
        Learning::OnDemand,
    ];
    let kinds =
        prop_oneof![6 => Just(Kind::Scoped), 3 => Just(Kind::Ring), 1 => Just(Kind::Bypass)];
    let option = || prop::bool::weighted(0.2);
    let options = [(); 7].map(|()| option());
    (kinds, 0..4usize, 0..4usize, 1..3000usize, options).prop_map(
        move |(kind, spill, learning, size, options)| {
            let [
                overallocates,
                is_limited,
                shrinks,
                is_mapped,
                poisons,
                spills_all,
                forbids,
            ] = options;
            let (spill, may_spill) = (spills[spill], spill < 2);
            let limit = is_limited.then_some(size + 1000);
            let mut config = match kind {
                Kind::Scoped => Config::strict(size),
                Kind::Ring => Config::circular(size),
                Kind::Bypass => return Policy::plain(kind, Config::bypass()),
            };
            let mut apply = |is_on: bool, option: &dyn Fn(Config) -> Config| {
                if is_on {
                    config = option(config.clone());
                }
            };
            apply(may_spill, &|c| c.learn(learnings[learning]));
            apply(overallocates, &|c| {
                c.overallocate(0.7).min_size(500).max_size(4000)
            });
            apply(is_limited, &|c| c.limit(size + 1000));
            apply(shrinks && spill == Spill::Reallocate, &|c| {
                c.shrink_after(1)
            });
            apply(is_mapped, &|c| c.map_temp_file(env!("CARGO_TARGET_TMPDIR")));
            apply(!is_mapped, &|c| c.on(flaky::memory()));
            apply(poisons, &|c| c.debug(DebugMode::Poison));
            apply(spills_all, &|c| c.debug(DebugMode::SpillEverything));
            apply(forbids, &|c| c.forbid_heap_after(1));
            Policy {
                kind,
                config: config.spill(spill),
                limit,
                can_be_full: is_limited || !may_spill,
                forbids_heap_after: forbids.then_some(1),
            }
        },
    )
}

fn step() -> impl Strategy<Value = Step> {
    use Action::*;
    let weighted = [
        (Open, 8),
        (Close, 6),
        (Make, 20),
        (Compute, 10),
        (Drop, 12),
        (DropElsewhere, 1),
        (View, 4),
        (Write, 6),
        (Within, 3),
        (Leverage, 4),
        (Detach, 2),
        (Lease, 4),
        (Forget, 2),
        (Panic, 2),
        (Refuse, 3),
        (Learn, 1),
        (Trim, 1),
    ];
    let actions = weighted
        .map(|(action, weight)| vec![action; weight])
        .concat();
    let len = prop_oneof![1 => Just(0), 4 => 1..40usize, 4 => 1..300usize];
    (prop::sample::select(actions), 0..60usize, 0..60usize, len).prop_map(
        |(action, first, second, len)| Step {
            action,
            first,
            second,
            len,
        },
    )
}

proptest! {
    #![proptest_config(Cases {
        cases: 256,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Cases::default()
    })]

    #[test]
    fn programs_agree_with_the_model(
        policies in [policy(), policy(), policy()],
        mut steps in prop::collection::vec(step(), 0..150),
    ) {
        let mut world = World::new(policies.clone());
        steps.retain(|step| world.run(*step) && step.action != Action::Refuse);
        let first_run = world.finish();

        // What succeeded runs again, in strict workspaces of exactly the size that it required.
        let strict = std::array::from_fn(|index| match policies[index].kind {
            Kind::Scoped => Policy::plain(Kind::Scoped, Config::strict(first_run[index].required_bytes)),
            Kind::Ring => Policy::plain(Kind::Ring, Config::circular(0)),
            Kind::Bypass => policies[index].clone(),
        });
        let mut world = World::new(strict);
        prop_assert!(steps.into_iter().all(|step| world.run(step)));
        for ((stats, first), policy) in world.finish().iter().zip(first_run).zip(policies) {
            if policy.kind == Kind::Scoped {
                prop_assert_eq!((stats.spills, stats.required_bytes), (0, first.required_bytes));
            }
        }
    }
}
