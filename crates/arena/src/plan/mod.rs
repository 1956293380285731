//! Learned plans: which cycles get one, and how large a block they call for.
//!
//! A plan exists only to make a cycle fit. So a cycle is planned when it has spilled, and a cycle
//! that fits the block, by whatever route, never costs a packing or a heap allocation.
#![forbid(unsafe_code)]

mod exact;
mod general;
mod layout;

use self::exact::ExactReplay;
pub(crate) use self::general::LiveBuffer;
use self::general::{GeneralReplay, MOST_BUFFERS};
use self::layout::Cycle;
use crate::pack::Effort;
use crate::table;

const MOST_PLANS: usize = 8;
/// After this many, the block grows geometrically instead, so that creeping demand stays cheap.
const MOST_PACKINGS: u32 = 16;

/// How a [planned](crate::Config::planned) workspace's plans serve it. Cycles that allocate nothing
/// are not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct PlanStats {
    /// How many plans it holds.
    pub plans: usize,
    /// The block that holds every one of them.
    pub height: usize,
    /// Cycles in which a plan placed every buffer.
    pub replayed_cycles: u64,
    /// Cycles in which the online placer placed some or all.
    pub online_cycles: u64,
    /// Those of the online cycles that had too many buffers to record: over 65,536, or under a
    /// budget on the CPU, over one for each 2 KiB of it.
    pub overlong_cycles: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    /// A buffer of this size. Buffers are numbered from 0 in the order of these events.
    Take(usize),
    /// The end of the buffer of this number.
    Free(usize),
}

impl Event {
    /// Whether a plan that expects `self` can serve `other`.
    #[inline]
    fn admits(self, other: Self) -> bool {
        match (self, other) {
            (Self::Take(room), Self::Take(size)) => size <= room,
            _ => self == other,
        }
    }
}

/// A cycle with an offset for each buffer. Only [`Cycle::lay_out`] makes one, after checking it.
#[derive(Clone)]
struct Plan {
    cycle: Cycle,
    offsets: Vec<usize>,
    height: usize,
}

/// What planning has to tell the user.
#[derive(Clone, Copy)]
pub(crate) enum Notice {
    Planned { buffers: usize, floor: usize },
    Overlong { buffers: usize, cap: usize },
    TooVaried,
}

/// What the workspace knows of a cycle that has ended.
pub(crate) struct CycleEnd {
    pub(crate) has_spilled: bool,
    /// What the online placer alone would have required.
    pub(crate) online: usize,
    /// The largest block that the config allows from now on.
    pub(crate) ceiling: usize,
}

/// The block that a cycle calls for.
pub(crate) struct Need {
    pub(crate) bytes: usize,
    /// It is the height of the plans, so growth needs no margin.
    pub(crate) is_exact: bool,
    pub(crate) notice: Option<Notice>,
}

pub(crate) struct Planner {
    /// The one with the most bytes alive comes first, since it has the least room to give way.
    plans: Vec<Plan>,
    general: GeneralReplay,
    exact: ExactReplay,
    alignment: usize,
    most_buffers: usize,
    effort: Option<Effort>,
    packings: u32,
    has_given_up: bool,
    /// The limit refused the open cycle a request, so it is probably not whole.
    pub(crate) was_refused: bool,
    stats: PlanStats,
}

impl Planner {
    /// All plans together have at most `most_buffers`.
    pub(crate) fn new(alignment: usize, most_buffers: usize, effort: Option<Effort>) -> Self {
        Self {
            effort,
            most_buffers,
            plans: Vec::new(),
            general: GeneralReplay::new(most_buffers.min(MOST_BUFFERS)),
            exact: ExactReplay::default(),
            alignment,
            packings: 0,
            has_given_up: false,
            was_refused: false,
            stats: PlanStats::default(),
        }
    }

    pub(crate) fn stats(&self) -> PlanStats {
        PlanStats {
            plans: self.plans.len(),
            height: height(&self.plans),
            ..self.stats
        }
    }

    pub(crate) fn begin_cycle(&mut self) {
        self.was_refused = false;
        self.general.begin(self.plans.len());
        self.exact.begin();
    }

    /// Chooses where `size` bytes go, unless that would end past `limit`. [`keep`](Self::keep) must
    /// follow.
    #[inline]
    pub(crate) fn place(&mut self, size: usize, limit: usize) -> Option<LiveBuffer> {
        self.general.place(&self.plans, size, limit)
    }

    /// Notes the buffer under `key`, a small number that no other live buffer has.
    #[inline]
    pub(crate) fn keep(&mut self, key: usize, buffer: LiveBuffer) {
        self.general.keep(key, buffer);
    }

    #[inline]
    pub(crate) fn release(&mut self, key: usize) {
        self.general.release(&self.plans, key);
    }

    /// The offset at which the live buffer of this key ends.
    pub(crate) fn end_of(&self, key: usize) -> usize {
        let buffer = self.general.live[key].expect("every live buffer was kept");
        buffer.offset + buffer.size
    }

    /// Makes room for one more buffer, whose key is below `keys`, unless the host is out of memory.
    #[inline]
    pub(crate) fn reserve_one(&mut self, keys: usize) -> Option<()> {
        self.general.reserve_one(keys)
    }

    /// Makes resident room for this many live buffers, whose keys are below `keys`.
    pub(crate) fn reserve_for(&mut self, buffers: usize, keys: usize) -> Option<()> {
        self.exact.prefault()?;
        (self.general).reserve_for(buffers, keys, buffers.max(self.longest_plan()))
    }

    /// From now on the log only serves to follow the plans, so it stops where the longest ends.
    pub(crate) fn freeze(&mut self) {
        self.general.most_buffers = self.longest_plan();
    }

    fn longest_plan(&self) -> usize {
        let buffers = self.plans.iter().map(|plan| plan.cycle.buffers());
        buffers.fold(0, usize::max)
    }

    /// The memory of the plans and of their replay.
    pub(crate) fn table_bytes(&self) -> usize {
        let plan_bytes = |plan: &Plan| plan.cycle.table_bytes() + table::bytes(&plan.offsets);
        let plans: usize = self.plans.iter().map(plan_bytes).sum();
        plans + self.general.table_bytes() + self.exact.table_bytes()
    }

    /// An offset that no buffer of this cycle ends above.
    pub(crate) fn high_water(&self) -> usize {
        let exact = self.exact.progress(&self.plans);
        exact.map_or(self.general.high_water, |(plan, _)| plan.height)
    }

    /// Ends a cycle that may not lead to a plan.
    pub(crate) fn count_cycle(&mut self) {
        self.end_exact_replay();
        let is_online = self.general.is_online;
        self.stats.replayed_cycles += u64::from(!is_online && self.general.buffers > 0);
        self.stats.online_cycles += u64::from(is_online);
    }

    pub(crate) fn end_cycle(&mut self, ending: &CycleEnd) -> Need {
        self.count_cycle();
        let (is_online, is_overlong) = (self.general.is_online, self.general.log().is_none());
        self.stats.overlong_cycles += u64::from(is_overlong);
        let (mut notice, mut is_planned) = (None, !is_online);
        if is_overlong {
            let (buffers, cap) = (self.general.buffers, self.general.most_buffers);
            notice = (self.stats.overlong_cycles == 1).then_some(Notice::Overlong { buffers, cap });
        } else if is_online && ending.has_spilled && !self.was_refused {
            notice = self.plan_latest(ending.ceiling);
            is_planned = matches!(notice, Some(Notice::Planned { .. }));
        }
        let bytes = match (ending.has_spilled, is_planned) {
            (true, true) => height(&self.plans),
            (true, false) => self.general.high_water,
            (false, _) if is_overlong => self.general.high_water.min(ending.online),
            // Its offsets may be those of a larger cycle, but a plan of its own would come to this.
            (false, _) => self.general.peak,
        };
        Need {
            bytes,
            is_exact: is_planned,
            notice,
        }
    }

    /// No cycle may be open.
    pub(crate) fn forget_plans(&mut self) {
        self.plans.clear();
        self.exact = ExactReplay::default();
        (self.packings, self.has_given_up) = (0, false);
    }

    /// Forgets every cycle but the latest, and returns the height of its plan. No cycle may be open.
    pub(crate) fn start_over(&mut self) -> usize {
        self.forget_plans();
        self.general.shrink();
        if self.general.log().is_some_and(|log| !log.is_empty()) {
            self.plan_latest(usize::MAX);
        }
        height(&self.plans)
    }

    #[cold]
    fn plan_latest(&mut self, ceiling: usize) -> Option<Notice> {
        if self.has_given_up {
            return None;
        }
        let new = Cycle::new(self.general.log()?);
        let (buffers, floor) = (new.buffers(), new.floor());
        // A covered cycle keeps its plan while there is room: a third plan could draw it astray.
        let mut cycles: Vec<_> = self.plans.iter().map(|plan| &plan.cycle).collect();
        if cycles.len() == MOST_PLANS {
            cycles.retain(|old| !new.admits(old));
        }
        let all_buffers = cycles.iter().fold(buffers, |sum, old| sum + old.buffers());
        if cycles.len() == MOST_PLANS
            || self.packings == MOST_PACKINGS
            || all_buffers > self.most_buffers
        {
            self.has_given_up = true;
            return Some(Notice::TooVaried);
        }
        self.packings += 1;
        cycles.insert(cycles.partition_point(|old| old.floor() >= floor), &new);

        let unmoved = self.plans.iter().zip(&cycles);
        let unmoved = unmoved.take_while(|(plan, cycle)| plan.cycle == ***cycle);
        let mut plans: Vec<_> = unmoved.map(|(plan, _)| plan.clone()).collect();
        let moved = &cycles[plans.len()..];
        let effort = self.effort.map(|effort| effort.divided(moved.len()));
        for &cycle in moved {
            plans.push(cycle.clone().lay_out(&plans, self.alignment, effort)?);
        }
        // Plans that fit must not be rearranged for one that never will.
        if height(&plans) > ceiling && !self.plans.is_empty() {
            return None;
        }
        self.exact = ExactReplay::with_room_for(&plans);
        self.plans = plans;
        self.general.reserve();
        Some(Notice::Planned { buffers, floor })
    }
}

/// The block that a plan for these events would need, unless they are too many.
#[cfg(feature = "reports")]
pub(crate) fn height_for(events: &[Event], alignment: usize) -> Option<usize> {
    let cycle = Some(Cycle::new(events)).filter(|cycle| cycle.buffers() <= MOST_BUFFERS)?;
    Some(cycle.lay_out(&[], alignment, None)?.height)
}

fn height(plans: &[Plan]) -> usize {
    plans.iter().map(|plan| plan.height).fold(0, usize::max)
}
