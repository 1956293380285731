//! The cycle as a picture that needs no script.

use std::fmt::{self, Display, Formatter};

use super::Recording;
use super::chart::{BUDGET, Chart, FALLBACK, STRIPES};
use super::escape::Markup;
use crate::stats::Bytes;

const WIDTH: f64 = 880.0;
const LEFT: f64 = 76.0;
const RIGHT: f64 = WIDTH - 12.0;
/// Halfway between black and white, so that it reads on both.
const INK: &str = "#76808c";
const LIVE: &str = "#4a90e8";
/// The width of a character at 11 px, with some to spare.
const CHARACTER: f64 = 6.4;

pub(super) struct Picture<'a>(pub(super) &'a Recording);

/// A plot of bytes over events.
struct Panel {
    top: f64,
    bottom: f64,
    bytes: usize,
    events: usize,
}

impl Panel {
    fn x(&self, time: usize) -> f64 {
        LEFT + (RIGHT - LEFT) * time as f64 / self.events.max(1) as f64
    }

    fn y(&self, bytes: usize) -> f64 {
        self.bottom - (self.bottom - self.top) * bytes as f64 / self.bytes as f64
    }

    /// The heading, and some `ticks` on the axis.
    fn grid(&self, f: &mut Formatter<'_>, title: &str, ticks: usize) -> fmt::Result {
        let above = self.top - 8.0;
        writeln!(
            f,
            r#"<text x="{LEFT}" y="{above}" font-weight="600">{title}</text>"#
        )?;
        for bytes in (0..=self.bytes).step_by((self.bytes / ticks).next_power_of_two()) {
            let (x, y, label) = (LEFT - 8.0, self.y(bytes), tick(bytes));
            writeln!(
                f,
                r#"<path d="M{LEFT} {y:.1}H{RIGHT}" stroke="{INK}" opacity=".25"/><text x="{x}" y="{y:.1}" dy="4" text-anchor="end">{label}</text>"#
            )?;
        }
        Ok(())
    }

    fn capacity(&self, f: &mut Formatter<'_>, capacity: usize) -> fmt::Result {
        if capacity == 0 || capacity > self.bytes {
            return Ok(());
        }
        let (y, above, label) = (self.y(capacity), self.top - 8.0, Bytes(capacity));
        writeln!(
            f,
            r#"<path d="M{LEFT} {y:.1}H{RIGHT}" stroke="{INK}" stroke-width="1.5" stroke-dasharray="6 4"/><text x="{RIGHT}" y="{above}" text-anchor="end">capacity {label} (dashed)</text>"#
        )
    }

    fn budget(&self, f: &mut Formatter<'_>, budget: usize) -> fmt::Result {
        let (middle, above, label) = ((LEFT + RIGHT) / 2.0, self.top - 8.0, Bytes(budget));
        let mut remark = ", off the scale";
        if budget <= self.bytes {
            let y = self.y(budget);
            writeln!(
                f,
                r#"<path d="M{LEFT} {y:.1}H{RIGHT}" stroke="{BUDGET}" stroke-width="2"/>"#
            )?;
            remark = "";
        }
        writeln!(
            f,
            r#"<text x="{middle}" y="{above}" text-anchor="middle" fill="{BUDGET}">budget {label}{remark}</text>"#
        )
    }
}

impl Display for Picture<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (recording, chart) = (self.0, Chart::new(self.0));
        let (events, capacity) = (recording.live.len(), recording.stats.capacity);
        let panel = |top, bottom, bytes| Panel {
            top,
            bottom,
            bytes,
            events,
        };
        let map = panel(58.0, 338.0, chart.top);
        let live = panel(378.0, 448.0, chart.live_top);
        let legend = legend(&chart, live.bottom + 44.0);
        let height = legend.last().map_or(live.bottom + 20.0, |entry| entry.1) + 12.0;
        let summary = format!(
            "{} buffers of {} in all, at most {} alive, in a block of {}",
            recording.buffers.len(),
            Bytes(recording.sum()),
            Bytes(recording.peak().1),
            Bytes(capacity),
        );
        let (name, middle) = (Markup(recording.name()), (LEFT + RIGHT) / 2.0);
        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" height="{height}" role="img" font-family="system-ui, sans-serif" font-size="12" fill="{INK}">
<title>One cycle of {name}: {summary}</title>
<pattern id="stripes" width="6" height="6" patternUnits="userSpaceOnUse" patternTransform="rotate(45)"><path d="M1 0V6" stroke="rgb(20,24,31)" stroke-opacity=".4" stroke-width="2"/><path d="M3 0V6" stroke="white" stroke-opacity=".4" stroke-width="2"/></pattern>
<text x="{LEFT}" y="20" font-size="14"><tspan font-weight="600">{name}</tspan>: {summary}</text>"#
        )?;
        map.grid(f, "Offset in the block", 8)?;
        self.buffers(f, &chart, &map)?;
        map.capacity(f, capacity)?;
        live.grid(f, "Bytes alive", 3)?;
        self.live_bytes(f, &live)?;
        live.capacity(f, capacity)?;
        if let Some(budget) = recording.workspace.budget {
            live.budget(f, budget)?;
        }
        writeln!(
            f,
            r#"<text x="{middle}" y="{}" text-anchor="middle">time, in allocations and frees (0 to {events})</text>"#,
            live.bottom + 18.0
        )?;
        for (x, y, colour, label) in legend {
            writeln!(
                f,
                r#"<g transform="translate({x:.0} {y})"><rect y="-10" width="11" height="11" rx="2" fill="{colour}"/><text x="16">{}</text></g>"#,
                Markup(label)
            )?;
        }
        writeln!(f, "</svg>")
    }
}

impl Picture<'_> {
    fn buffers(&self, f: &mut Formatter<'_>, chart: &Chart, map: &Panel) -> fmt::Result {
        let recording = self.0;
        for buffer in &recording.buffers {
            let site = &recording.sites[buffer.site];
            let (x, y) = (map.x(buffer.born), map.y(buffer.offset + buffer.size));
            // A gap sets neighbours apart, unless it would leave nothing of the buffer.
            let inset = |length: f64| (length - 1.0).max(length.min(1.0)).max(0.5);
            let width = inset(map.x(recording.end_of(buffer)) - x);
            let height = inset(map.y(buffer.offset) - y);
            let label = format!("{} {:?}", site.op, site.shape);
            let place = format!(r#"x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}""#);
            let origin = recording.origin_of(site);
            writeln!(
                f,
                r#"<rect {place} fill="{}"><title>{}, {}, {}{}{}</title></rect>"#,
                chart.colour(recording, buffer),
                Markup(&label),
                Bytes(site.bytes),
                Markup(&site.caller.to_string()),
                if origin.is_empty() { "" } else { ", " },
                Markup(&origin),
            )?;
            if buffer.is_recomputed {
                writeln!(
                    f,
                    r#"<rect {place} fill="{STRIPES}" pointer-events="none"/>"#
                )?;
            }
            let fits = |text: &&str| text.chars().count() as f64 * CHARACTER + 6.0 < width;
            if let Some(text) = [&label, site.op].into_iter().find(fits)
                && height >= 13.0
            {
                writeln!(
                    f,
                    r##"<text x="{:.1}" y="{:.1}" text-anchor="middle" font-size="11" fill="#14181f">{}</text>"##,
                    x + width / 2.0,
                    y + height / 2.0 + 4.0,
                    Markup(text)
                )?;
            }
        }
        recording.fallbacks.iter().try_for_each(|fallback| {
            let (x, y) = (map.x(fallback.time), map.bottom + 2.0);
            writeln!(f, r#"<path d="M{x:.1} {y}l6 11h-12z" fill="{FALLBACK}"/>"#)
        })
    }

    fn live_bytes(&self, f: &mut Formatter<'_>, panel: &Panel) -> fmt::Result {
        let live = &self.0.live;
        // One step for each pixel is enough, as long as it keeps the peaks.
        let stride = live.len() / WIDTH as usize + 1;
        write!(f, r#"<path d="M{LEFT} {}"#, panel.bottom)?;
        for (step, bytes) in live.chunks(stride).enumerate() {
            let most = bytes.iter().copied().fold(0, usize::max);
            let end = step * stride + bytes.len();
            write!(f, "V{:.1}H{:.1}", panel.y(most), panel.x(end))?;
        }
        writeln!(
            f,
            r#"V{}" fill="{LIVE}" fill-opacity=".3" stroke="{LIVE}" stroke-width="1.5"/>"#,
            panel.bottom
        )
    }
}

/// A round size, with no more digits than it has.
pub(super) fn tick(bytes: usize) -> String {
    let power = (bytes.checked_ilog2().unwrap_or(0) / 10).min(4);
    let unit = ["B", "KiB", "MiB", "GiB", "TiB"][power as usize];
    format!("{} {unit}", bytes as f64 / 1024f64.powi(power as i32))
}

/// The position, colour and text of each entry, in rows from `y` down.
fn legend(chart: &Chart, mut y: f64) -> Vec<(f64, f64, &'static str, &'static str)> {
    let mut next = LEFT;
    let place = |(colour, label): (_, &'static str)| {
        let width = 34.0 + label.chars().count() as f64 * CHARACTER;
        if next > LEFT && next + width > WIDTH {
            (next, y) = (LEFT, y + 20.0);
        }
        next += width;
        (next - width, y, colour, label)
    };
    chart.legend().map(place).collect()
}
