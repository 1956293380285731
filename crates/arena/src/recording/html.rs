//! The cycle as a page. Its text and tables are written here; `page.js` draws the picture.

use std::fmt::{self, Display, Formatter};

use super::chart::{BUDGET, Chart, FALLBACK, SPILL, STRIPES};
use super::curve_chart::CurveChart;
use super::escape::{Json, Markup};
use super::groups::{SiteRow, total};
use super::{Recording, Tradeoff};
use crate::stats::Bytes;

/// Longer tables end in one row for the rest.
const MOST_ROWS: usize = 40;
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

pub(super) struct Page<'a>(pub(super) &'a Recording);

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (recording, chart) = (self.0, Chart::new(self.0));
        let (name, memory) = (
            Markup(recording.name()),
            Markup(&recording.workspace.memory),
        );
        let (style, cycle) = (include_str!("page.css"), recording.stats.cycles);
        writeln!(
            f,
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{name}: memory report</title>
<style>:root {{ --spill: {SPILL}; --fallback: {FALLBACK}; --budget: {BUDGET}; }}
{style}</style>
<main>
<header><h1>{name}</h1><p>Memory in cycle {cycle}, on {memory}</p></header>"#
        )?;
        let curve = recording.curve();
        self.summary(f, &curve)?;
        if !recording.live.is_empty() {
            self.figure(f, &chart)?;
            writeln!(f, r#"<div id="pair">"#)?;
            self.footprint(f)?;
            self.curve(f, &curve)?;
            writeln!(f, "</div>")?;
            self.tables(f, &chart)?;
            self.data(f, &chart)?;
            writeln!(f, "<script>\n{}</script>", include_str!("page.js"))?;
        }
        writeln!(f, "</main>\n</html>")
    }
}

impl Page<'_> {
    fn summary(&self, f: &mut Formatter<'_>, curve: &[Tradeoff]) -> fmt::Result {
        let recording = self.0;
        let spills = recording.buffers.iter().filter(|one| one.is_spill).count();
        let fallbacks = recording.fallbacks.len();
        let alarm = |count, class| if count > 0 { class } else { "" };
        let figures: [(_, &dyn Display, _); 7] = [
            ("Capacity", &Bytes(recording.stats.capacity), ""),
            ("Peak alive", &Bytes(recording.peak().1), ""),
            ("Without reuse", &Bytes(recording.sum()), ""),
            ("Bookkeeping", &Bytes(recording.stats.bookkeeping_bytes), ""),
            ("Buffers", &recording.buffers.len(), ""),
            ("Spills", &spills, alarm(spills, "spill")),
            ("Heap fallbacks", &fallbacks, alarm(fallbacks, "fallback")),
        ];
        writeln!(f, "<dl>")?;
        for (name, value, class) in figures {
            writeln!(
                f,
                r#"<div class="{class}"><dt>{name}</dt><dd>{value}</dd></div>"#
            )?;
        }
        write!(f, r#"</dl><p id="advice">{}"#, Prose(&recording.advice()))?;
        if let Some(advice) = recording.budget_advice(curve) {
            write!(f, "<br>{}", Prose(&advice))?;
        }
        if recording.is_cut {
            let events = recording.live.len();
            write!(
                f,
                " <strong>Only its first {events} events were recorded.</strong>"
            )?;
        }
        writeln!(f, "</p>")
    }

    fn figure(&self, f: &mut Formatter<'_>, chart: &Chart) -> fmt::Result {
        writeln!(
            f,
            r#"<figure><div id="plot">
<canvas id="picture" role="img" aria-label="Each buffer's offset over time, and the bytes alive"></canvas>
<canvas id="pointer"></canvas><div id="tip" hidden></div></div>
<noscript>The picture needs JavaScript.</noscript><figcaption><ul>"#
        )?;
        for (colour, label) in chart.legend() {
            writeln!(f, "<li>{}{}</li>", Swatch(colour), Markup(label))?;
        }
        writeln!(
            f,
            r#"</ul><span>Hover for details, drag to zoom.
<button id="reset" disabled>Show all</button></span></figcaption></figure>"#
        )
    }

    fn footprint(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let footprint = self.0.footprint();
        let (parts, total) = (footprint.parts(), footprint.total());
        write!(
            f,
            r#"<section id="process"><h2>The process</h2><p>{} in all."#,
            Bytes(total)
        )?;
        if self.0.workspace.is_on_a_device {
            write!(f, " The bookkeeping is on the host.")?;
        }
        if footprint.parameters.is_none() {
            write!(
                f,
                " <code>Process</code> adds the model and the optimiser, and the layers' paths."
            )?;
        } else if footprint.optimizer.is_none() {
            write!(
                f,
                " No optimiser is counted: give <code>Process</code> one that has <code>Optimizer::state</code>."
            )?;
        }
        writeln!(f, "</p><table><thead><tr><th>Part<th>Size<th>Share<tbody>")?;
        for (name, bytes) in parts {
            if let Some(bytes) = bytes {
                writeln!(f, "<tr><td>{name}{}", Share(bytes, total))?;
            }
        }
        writeln!(f, "</table></section>")
    }

    fn curve(&self, f: &mut Formatter<'_>, points: &[Tradeoff]) -> fmt::Result {
        if points.len() < 2 {
            return Ok(());
        }
        let own = self.0.workspace.budget.map(|budget| Tradeoff {
            budget,
            extra_work: self.0.extra_work(),
        });
        // A budget far above the need would squeeze the curve into a corner.
        let own = own.filter(|own| own.budget / 2 <= points[0].budget);
        let remark = own.map_or("", |_| " The large one is this cycle.");
        writeln!(
            f,
            r#"<section id="curve"><h2>Bytes against extra work</h2><p>Estimates for <code>Config::budget</code>. Hover over a point for its figures.{remark}</p>
{}</section>"#,
            CurveChart { points, own }
        )
    }

    fn tables(&self, f: &mut Formatter<'_>, chart: &Chart) -> fmt::Result {
        let (recording, (time, peak)) = (self.0, self.0.peak());
        let spills = recording.buffers.iter().filter(|one| one.is_spill);
        let spills = recording.rows(spills.map(|one| (one.site, one.size)));
        let fallbacks = recording.fallbacks.iter();
        let fallbacks =
            recording.rows(fallbacks.map(|one| (one.site, recording.sites[one.site].bytes)));
        let (alive, idle) = (recording.alive_rows(), recording.idle_rows());

        let note = if recording.is_routed {
            "These went to the heap. For those of <code>route</code> the workspace had no room: \
             raise its size or its limit."
        } else {
            "These results went to the heap, and will on every cycle. Use \
             <code>within(&amp;scope)</code> on an operand, or <code>assign</code> into an array \
             that is not shared."
        };
        self.table(f, ["fallbacks", "Heap fallbacks", note], &fallbacks, |_| {
            FALLBACK
        })?;
        let note = "These did not fit the block, and each took an allocation of its own. While a \
                    workspace learns its size, that is expected.";
        self.table(f, ["spills", "Spills", note], &spills, |_| SPILL)?;
        let note = format!(
            "These hold {} of the peak, and nothing reads them again. A temporary lives until its \
             statement ends, and a variable until its block does. Chain with the <code>into_</code> \
             methods or <code>then</code>, or <code>drop</code> the variable.",
            Bytes(total(&idle))
        );
        self.table(
            f,
            ["idle", "Alive after their last use", &note],
            &idle,
            |op| chart.colour_of_op(op),
        )?;
        let mut note = format!(
            "{} at event {time}. To lower it, make these smaller or drop them sooner.",
            Bytes(peak)
        );
        if let earlier @ 1.. = peak.saturating_sub(total(&alive)) {
            let holders = if recording.is_routed {
                "Allocations"
            } else {
                "Leases"
            };
            note += &format!(
                " {holders} from earlier cycles hold {} of it.",
                Bytes(earlier)
            );
        }
        self.table(f, ["peak", "Alive at the peak", &note], &alive, |op| {
            chart.colour_of_op(op)
        })
    }

    fn table(
        &self,
        f: &mut Formatter<'_>,
        [id, title, note]: [&str; 3],
        rows: &[SiteRow],
        colour: impl Fn(&str) -> &'static str,
    ) -> fmt::Result {
        if rows.is_empty() {
            return Ok(());
        }
        let all = total(rows);
        writeln!(
            f,
            r#"<section id="{id}"><h2>{title}</h2><p>{note}</p><table>
<thead><tr><th>Op<th>Shape<th>Line<th>Arrays<th>Size<th>Share<tbody>"#
        )?;
        let amounts = |f: &mut Formatter<'_>, count: usize, bytes: usize| {
            writeln!(f, "<td>{count}{}", Share(bytes, all))
        };
        let (shown, rest) = rows.split_at(rows.len().min(MOST_ROWS));
        for row in shown {
            let site = &self.0.sites[row.site];
            write!(
                f,
                r#"<tr data-site="{}"><td>{}{} <small>{}</small><td>{:?}<td>{}"#,
                row.site,
                Swatch(colour(site.op)),
                Markup(site.op),
                Markup(&self.0.origin_of(site)),
                site.shape,
                Markup(&site.caller.to_string()),
            )?;
            amounts(f, row.count, row.bytes)?;
        }
        if !rest.is_empty() {
            write!(f, "<tr><td>{} smaller rows<td><td>", rest.len())?;
            amounts(f, rest.iter().map(|row| row.count).sum(), total(rest))?;
        }
        writeln!(f, "</table></section>")
    }

    fn data(&self, f: &mut Formatter<'_>, chart: &Chart) -> fmt::Result {
        let (recording, (time, peak)) = (self.0, self.0.peak());
        write!(
            f,
            r#"<script id="data" type="application/json">{{"capacity":{},"top":{},"liveTop":{},"budget":{},"peakTime":{time},"peak":{peak}"#,
            recording.stats.capacity,
            chart.top,
            chart.live_top,
            recording.workspace.budget.unwrap_or(0),
        )?;
        list(f, "sites", &recording.sites, |f, site| {
            write!(
                f,
                r#"{{"op":{},"shape":"{:?}","bytes":{},"line":{},"colour":"{}","origin":{},"isRecomputed":{}}}"#,
                Json(site.op),
                site.shape,
                site.bytes,
                Json(&site.caller.to_string()),
                chart.colour_of_op(site.op),
                Json(&recording.origin_of(site)),
                site.is_recomputed,
            )
        })?;
        list(f, "buffers", &recording.buffers, |f, one| {
            let (born, end, is_spill) = (one.born, recording.end_of(one), u8::from(one.is_spill));
            write!(
                f,
                "[{},{born},{end},{},{},{is_spill}]",
                one.site, one.offset, one.size
            )
        })?;
        list(f, "fallbacks", &recording.fallbacks, |f, one| {
            write!(f, "[{},{}]", one.site, one.time)
        })?;
        list(f, "live", &recording.live, |f, bytes| write!(f, "{bytes}"))?;
        writeln!(f, "}}</script>")
    }
}

/// A further field of a JSON object.
fn list<T>(
    f: &mut Formatter<'_>,
    name: &str,
    items: &[T],
    write: impl Fn(&mut Formatter<'_>, &T) -> fmt::Result,
) -> fmt::Result {
    write!(f, ",\n\"{name}\":[")?;
    for (index, item) in items.iter().enumerate() {
        f.write_str(if index > 0 { "," } else { "" })?;
        write(f, item)?;
    }
    f.write_str("]")
}

struct Swatch(&'static str);

impl Display for Swatch {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            STRIPES => write!(f, r#"<i class="stripes"></i>"#),
            colour => write!(f, r#"<i style="background:{colour}"></i>"#),
        }
    }
}

/// Text in which code stands between backticks.
struct Prose<'a>(&'a str);

impl Display for Prose<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, part) in self.0.split('`').enumerate() {
            match index % 2 {
                0 => write!(f, "{}", Markup(part))?,
                _ => write!(f, "<code>{}</code>", Markup(part))?,
            }
        }
        Ok(())
    }
}

/// The last two cells of a row: a size, and its share of a whole.
struct Share(usize, usize);

impl Display for Share {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (size, share) = (Bytes(self.0), 100.0 * self.0 as f64 / self.1.max(1) as f64);
        write!(
            f,
            r#"<td>{size}<td style="--share:{share:.1}%">{share:.1}%"#
        )
    }
}
