use std::time::Duration;

use ndspace::{
    ErrorKind,
    pack::{Buffer, Effort, Packing, pack},
};

use crate::problems::{Dice, SQUARE, chain, cut_up, scattered, training_step, verify};

/// A test that passes this shows that the search stops by itself.
const UNLIMITED: Effort = Effort::Steps(u64::MAX);

#[track_caller]
fn packed(buffers: &[Buffer], effort: Effort) -> Packing {
    let packing = pack(buffers, effort).unwrap();
    verify(buffers, &packing);
    packing
}

/// The least height, by trying every offset for every buffer.
fn optimum(buffers: &[Buffer]) -> usize {
    fn fits(buffers: &[Buffer], offsets: &mut Vec<usize>, height: usize) -> bool {
        let Some(new) = buffers.get(offsets.len()) else {
            return true;
        };
        (new.size..=height).any(|top| {
            let clashes = buffers.iter().zip(&*offsets).any(|(old, &offset)| {
                old.lower < new.upper
                    && new.lower < old.upper
                    && offset < top
                    && top - new.size < offset + old.size
            });
            offsets.push(top - new.size);
            let done = !clashes && fits(buffers, offsets, height);
            offsets.pop();
            done
        })
    }
    (0..)
        .find(|&height| fits(buffers, &mut Vec::new(), height))
        .unwrap()
}

/// Memory is full at every moment, which often puts the floor out of reach.
fn brimming(height: usize, moments: u64, dice: &mut Dice) -> Vec<Buffer> {
    let mut buffers: Vec<Buffer> = Vec::new();
    for now in 0..moments {
        let alive = buffers.iter().filter(|buffer| buffer.upper > now);
        let mut room = height - alive.map(|buffer| buffer.size).sum::<usize>();
        while room > 0 {
            let size = room.min(2 + dice.index(2));
            buffers.push(Buffer::new(now, now + dice.roll(1, 5), size));
            room -= size;
        }
    }
    buffers
}

#[test]
fn small_problems_are_solved_exactly_even_above_their_floor() {
    let (mut above_floor, mut beyond_greedy) = (0, 0);
    for seed in 0..1500 {
        let buffers = brimming(6 + seed as usize % 2, 10, &mut Dice(seed));
        let packing = packed(&buffers, UNLIMITED);
        if packing.height() > packing.floor() {
            assert_eq!(packing.height(), optimum(&buffers), "seed {seed}");
            above_floor += 1;
        }
        beyond_greedy +=
            usize::from(packed(&buffers, Effort::Steps(0)).height() > packing.height());
    }
    assert!(
        above_floor >= 5 && beyond_greedy >= 100,
        "{above_floor}, {beyond_greedy}"
    );
}

#[test]
fn a_height_that_can_be_reached_is_never_ruled_out() {
    for seed in 0..400 {
        let buffers = cut_up(25, 50, seed % 4 * 5, &mut Dice(seed));
        assert!(
            packed(&buffers, UNLIMITED).height() <= SQUARE,
            "seed {seed}"
        );
    }
}

#[test]
fn a_cut_up_square_is_put_together_however_it_is_written_down() {
    for seed in 0..4 {
        let dice = &mut Dice(seed);
        let buffers = cut_up(200, 0, 5, dice);
        assert!(packed(&buffers, Effort::Steps(0)).height() > SQUARE * 21 / 20);

        let mut shuffled = buffers.clone();
        shuffled.sort_by_cached_key(|_| dice.roll(0, u64::MAX));
        let reverse = |b: &Buffer| Buffer::new(u64::MAX - b.upper, u64::MAX - b.lower, b.size);
        let rescale = |b: &Buffer| Buffer::new(b.lower.pow(2), b.upper.pow(2), b.size * 777);
        let reversed = buffers.iter().map(reverse).collect();
        let rescaled = buffers.iter().map(rescale).collect();
        for (copy, scale) in [(buffers, 1), (shuffled, 1), (reversed, 1), (rescaled, 777)] {
            assert!(
                packed(&copy, Effort::default()).height() <= SQUARE * scale,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn training_steps_come_within_two_percent_of_their_floor_and_stay_aligned() {
    for (seed, count) in (0..).zip([30, 100, 300].repeat(15).into_iter().chain([2000])) {
        let packing = packed(&training_step(count, &mut Dice(seed)), Effort::default());
        assert!(
            packing.height() * 100 <= packing.floor() * 102,
            "seed {seed}"
        );
        assert!(packing.offsets().iter().all(|offset| offset % 64 == 0));
    }
}

#[test]
fn long_chains_reach_their_floor() {
    for length in [2, 3, 5] {
        let packing = packed(&chain(3000, length, &mut Dice(0)), Effort::default());
        assert_eq!(packing.height(), packing.floor(), "length {length}");
    }
}

#[test]
fn more_effort_never_packs_higher_and_the_same_effort_packs_the_same() {
    let buffers = scattered(300, 60, &mut Dice(1));
    let efforts = [0, 100_000, 400_000, 1_000_000, 3_000_000].map(Effort::Steps);
    let packings = efforts.map(|effort| packed(&buffers, effort));
    assert!(packings.is_sorted_by(|a, b| a.height() >= b.height()));
    assert!(packings[4].height() < packings[0].height());
    assert_eq!(packed(&buffers, efforts[4]), packings[4]);
}

#[test]
fn a_time_limit_ends_a_search_that_would_go_on() {
    let buffers = brimming(100, 100, &mut Dice(0));
    for millis in [0, 20] {
        packed(&buffers, Effort::Time(Duration::from_millis(millis)));
    }
    packed(&buffers[..5], Effort::Time(Duration::MAX));
}

#[test]
fn deep_nesting_needs_no_search() {
    let count = 50_000;
    let nested = Vec::from_iter((0..count).map(|depth| Buffer::new(depth, 2 * count - depth, 3)));
    let packing = pack(&nested, Effort::Steps(0)).unwrap();
    assert!(
        packing
            .offsets()
            .iter()
            .copied()
            .eq((0..150_000).step_by(3))
    );
    assert_eq!((packing.height(), packing.floor()), (150_000, 150_000));
}

#[test]
fn buffers_that_take_no_room_lie_at_zero() {
    assert_eq!(packed(&[], UNLIMITED).height(), 0);
    assert_eq!(packed(&[Buffer::new(0, 9, 0)], UNLIMITED).offsets(), [0]);
    let buffers = [
        Buffer::new(0, 9, 8),
        Buffer::new(2, 4, 0),
        Buffer::new(3, 3, 100),
    ];
    let packing = packed(&buffers, UNLIMITED);
    assert_eq!((packing.offsets(), packing.height()), (&[0, 0, 0][..], 8));
}

#[test]
fn sizes_may_add_up_to_the_last_byte_and_no_further() {
    let mut buffers = cut_up(40, 30, 0, &mut Dice(3));
    let total = |buffers: &[Buffer]| buffers.iter().map(|buffer| buffer.size).sum::<usize>();
    let scale = usize::MAX / total(&buffers);
    buffers.iter_mut().for_each(|buffer| buffer.size *= scale);
    buffers[0].size += usize::MAX - total(&buffers);
    packed(&buffers, Effort::Steps(1_000_000));
    let pair = [Buffer::new(0, 2, usize::MAX - 1), Buffer::new(1, 3, 1)];
    assert_eq!(packed(&pair, UNLIMITED).height(), usize::MAX);

    buffers[0].size += 1;
    assert_eq!(
        pack(&buffers, UNLIMITED).unwrap_err().kind(),
        ErrorKind::OutOfMemory
    );
}

#[test]
fn a_buffer_that_ends_before_it_begins_is_named() {
    let error = pack(&[Buffer::new(0, 1, 1), Buffer::new(5, 4, 1)], UNLIMITED).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Argument);
    assert_eq!(
        error.to_string(),
        "buffer 1 ends at 4, before it begins at 5"
    );
}
