//! Which value to give up next.
#![forbid(unsafe_code)]

use super::graph::{Id, ValueGraph};

/// A longer list of candidates is sampled, so that a choice takes bounded time.
const SAMPLE: usize = 256;
/// Absent neighbours are made again whether or not this value goes. Their cost counts only to keep
/// the stretches between present values short.
const NEIGHBOURS_WEIGHT: f64 = 0.5;
/// A constant is kept for good if more values than this hang on it.
const MOST_DEPENDENTS: usize = 32;

/// The values that can no longer be made again once a constant is gone.
struct Dependents {
    ids: [Id; MOST_DEPENDENTS],
    count: usize,
    /// What might then have to stay instead: all the present ones, or the largest absent one.
    bytes: usize,
}

impl ValueGraph {
    /// The value whose absence costs least for the room that it makes, among those that
    /// `is_unshared` accepts.
    pub(super) fn choose(&mut self, is_unshared: impl Fn(Id) -> bool) -> Option<Id> {
        self.turn += 1;
        let stride = self.candidates.len().div_ceil(SAMPLE).max(1);
        (0..stride).find_map(|shift| {
            let mut best = None;
            for at in ((self.turn + shift) % stride..self.candidates.len()).step_by(stride) {
                let id = self.candidates[at];
                if is_unshared(id)
                    && let Some(score) = self.score(id)
                    && best.is_none_or(|(least, _)| score < least)
                {
                    best = Some((score, id));
                }
            }
            best.map(|(_, id)| id)
        })
    }

    fn score(&mut self, id: Id) -> Option<f64> {
        let value = self.value(id);
        if !value.can_remake {
            return self.is_free_to_drop(id).then_some(0.0);
        }
        let (bytes, own) = (value.bytes as f64, value.cost as f64);
        // All saved values wait for the backward pass, so age says less here than in a cache.
        let age = ((self.clock - value.last_use + 1) as f64).sqrt();
        let work = own + NEIGHBOURS_WEIGHT * self.cost_around(id) as f64;
        Some(work / (bytes * age))
    }

    /// Whether a constant that no rule reads can go, without more bytes having to stay in its place.
    pub(super) fn is_free_to_drop(&self, constant: Id) -> bool {
        (self.dependents(constant)).is_some_and(|found| found.bytes <= self.value(constant).bytes)
    }

    /// What hangs on a constant, unless a rule reads an absent value that needs it.
    fn dependents(&self, constant: Id) -> Option<Dependents> {
        let mut found = Dependents {
            ids: [constant; MOST_DEPENDENTS],
            count: 1,
            bytes: 0,
        };
        let mut next = 0;
        while let Some(&id) = found.ids[..found.count].get(next) {
            next += 1;
            if id != constant && self.value(id).is_present {
                found.bytes += self.value(id).bytes;
                continue;
            }
            if self.value(id).saves > 0 {
                return None;
            }
            found.bytes = found
                .bytes
                .max(self.value(id).bytes * usize::from(id != constant));
            for (seen, result) in self.uses(id).enumerate() {
                if seen == MOST_DEPENDENTS {
                    return None;
                }
                if self.value(result).can_remake && !found.ids[..found.count].contains(&result) {
                    *found.ids.get_mut(found.count)? = result;
                    found.count += 1;
                }
            }
        }
        Some(found)
    }

    /// Readies the graph for a value to be dropped, and says whether it may be.
    pub(super) fn prepare_to_drop(&mut self, id: Id) -> bool {
        if self.value(id).can_remake {
            return true;
        }
        let dependents = self.dependents(id);
        let lost = dependents
            .iter()
            .flat_map(|found| &found.ids[..found.count]);
        lost.for_each(|&id| self.forbid_remake(id));
        dependents.is_some()
    }
}
