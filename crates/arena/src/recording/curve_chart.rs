//! The curve of budgets against extra work, as a picture within the page.

use std::fmt::{self, Display, Formatter};

use super::Tradeoff;
use super::svg::tick;
use crate::stats::Bytes;

const LEFT: f64 = 56.0;
const RIGHT: f64 = 540.0;
const TOP: f64 = 28.0;
const BOTTOM: f64 = 190.0;

pub(super) struct CurveChart<'a> {
    /// The floor is the last.
    pub(super) points: &'a [Tradeoff],
    /// The workspace's own budget, and the work that the cycle repeated.
    pub(super) own: Option<Tradeoff>,
}

impl Display for CurveChart<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(floor) = self.points.last() else {
            return Ok(());
        };
        let all = || self.points.iter().chain(&self.own);
        let most_bytes = all().map(|point| point.budget).fold(64, usize::max);
        let most_work = all().map(|point| point.extra_work).fold(0.04, f64::max);
        let work_step = (most_work * 25.0).ceil() / 100.0;
        let x = |bytes: usize| LEFT + (RIGHT - LEFT) * bytes as f64 / most_bytes as f64;
        let y = |work: f64| BOTTOM - (BOTTOM - TOP) * work / (4.0 * work_step);
        writeln!(
            f,
            r#"<svg viewBox="0 0 570 230" role="img" aria-label="Extra work against the budget">
<text x="4" y="12">extra work</text><text x="{}" y="226" text-anchor="middle">budget</text>"#,
            (LEFT + RIGHT) / 2.0
        )?;
        for work in (0..=4).map(|line| f64::from(line) * work_step) {
            let (x, y, percent) = (LEFT - 8.0, y(work), 100.0 * work);
            writeln!(
                f,
                r#"<path class="rule" d="M{LEFT} {y:.1}H{RIGHT}"/><text x="{x}" y="{y:.1}" dy="4" text-anchor="end">{percent:.0}%</text>"#
            )?;
        }
        for bytes in (0..=most_bytes).step_by((most_bytes / 6).next_power_of_two()) {
            let (x, y, label) = (x(bytes), BOTTOM + 18.0, tick(bytes));
            writeln!(
                f,
                r#"<text x="{x:.1}" y="{y}" text-anchor="middle">{label}</text>"#
            )?;
        }
        let (floor_x, above) = (x(floor.budget), TOP - 16.0);
        write!(
            f,
            r#"<path class="floor" d="M{floor_x:.1} {}V{BOTTOM}"/><text x="{:.1}" y="{above}" text-anchor="middle">floor {}</text><polyline points=""#,
            above + 4.0,
            floor_x.clamp(130.0, RIGHT - 20.0),
            Bytes(floor.budget),
        )?;
        for point in self.points {
            write!(f, "{:.1},{:.1} ", x(point.budget), y(point.extra_work))?;
        }
        writeln!(f, r#""/>"#)?;
        let estimates = self.points.iter().map(|point| (point, "estimate"));
        for (point, class) in estimates.chain(self.own.iter().map(|point| (point, "recorded"))) {
            writeln!(
                f,
                r#"<circle class="{class}" cx="{:.1}" cy="{:.1}" r="4"><title>Config::budget({}), {}: {:.0}% more work ({class})</title></circle>"#,
                x(point.budget),
                y(point.extra_work),
                point.budget,
                Bytes(point.budget),
                100.0 * point.extra_work,
            )?;
        }
        writeln!(f, "</svg>")
    }
}
