//! The sentence that says which config to use. Code in it stands between backticks.

use super::Recording;
use crate::config::WorkspaceKind;
use crate::plan::{self, Event};
use crate::stats::Bytes;

impl Recording {
    pub(super) fn advice(&self) -> String {
        let on = if self.workspace.is_host {
            ""
        } else {
            ".on(…)"
        };
        let required = self.stats.required_bytes;
        if self.workspace.kind == WorkspaceKind::Bypass {
            return "This workspace sends every array to the heap, so there is nothing to draw. \
                    Use `Config::planned()`, without the bypass debug mode."
                .to_owned();
        } else if self.buffers.is_empty() {
            return "This cycle took nothing from the workspace. Make arrays in it with an `_in` \
                    constructor or `within(&scope)`."
                .to_owned();
        } else if self.workspace.kind == WorkspaceKind::Ring {
            let cycle = self.stats.cycle_bytes;
            return format!(
                "Use `Config::circular(n * {cycle}){on}`, where n is the number of cycles whose \
                 arrays are alive at once. So far the ring has required {}.",
                Bytes(required)
            );
        }
        let strict = format!(
            "`Config::strict({required}){on}` ({}), which holds every cycle so far",
            Bytes(required)
        );
        let saves = |&height: &usize| height < required - required / 100;
        match self.planned_height() {
            Some(height) if self.workspace.is_planned || saves(&height) => format!(
                "{} `Config::planned(){on}`: it packs this cycle into {}. For a fixed size, use \
                 {strict}.",
                if self.workspace.is_planned {
                    "Keep"
                } else {
                    "Use"
                },
                Bytes(height),
            ),
            Some(_) => format!(
                "Use {strict}, or `Config::learning(){on}` to have that size learned. A plan would \
                 save under 1%."
            ),
            None => format!("Use {strict}. This cycle is too long to plan."),
        }
    }

    fn planned_height(&self) -> Option<usize> {
        let mut events = vec![None; self.live.len()];
        for (number, buffer) in self.buffers.iter().enumerate() {
            events[buffer.born] = Some(Event::Take(buffer.size));
            if let Some(time) = buffer.freed {
                events[time] = Some(Event::Free(number));
            }
        }
        let events: Vec<_> = events.into_iter().flatten().collect();
        plan::height_for(&events, self.workspace.alignment).filter(|_| !self.is_cut)
    }
}
