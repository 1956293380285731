//! The cycle as a page. Its text and tables are written here; `page.js` draws the picture.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use super::Recording;
use super::chart::{Chart, FALLBACK, SPILL};
use super::escape::{Json, Markup};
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
<style>:root {{ --spill: {SPILL}; --fallback: {FALLBACK}; }}
{style}</style>
<main>
<header><h1>{name}</h1><p>Memory in cycle {cycle}, on {memory}</p></header>"#
        )?;
        self.summary(f)?;
        if !recording.live.is_empty() {
            self.figure(f, &chart)?;
            self.tables(f, &chart)?;
            self.data(f, &chart)?;
            writeln!(f, "<script>\n{}</script>", include_str!("page.js"))?;
        }
        writeln!(f, "</main>\n</html>")
    }
}

impl Page<'_> {
    fn summary(&self, f: &mut Formatter<'_>) -> fmt::Result {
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
        write!(f, r#"</dl><p id="advice">"#)?;
        for (index, part) in recording.advice().split('`').enumerate() {
            match index % 2 {
                0 => write!(f, "{}", Markup(part))?,
                _ => write!(f, "<code>{}</code>", Markup(part))?,
            }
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

    fn tables(&self, f: &mut Formatter<'_>, chart: &Chart) -> fmt::Result {
        let (recording, (time, peak)) = (self.0, self.0.peak());
        let buffers = || recording.buffers.iter();
        let spills = rows(
            buffers()
                .filter(|one| one.is_spill)
                .map(|one| (one.site, one.size)),
        );
        let fallbacks = recording.fallbacks.iter();
        let fallbacks = rows(fallbacks.map(|one| (one.site, recording.sites[one.site].bytes)));
        let alive = buffers().filter(|one| (one.born..recording.end_of(one)).contains(&time));
        let alive = rows(alive.map(|one| (one.site, one.size)));

        let note = "These results went to the heap, and will on every cycle. Use \
                    <code>within(&amp;scope)</code> on an operand, or <code>assign</code> into an \
                    array that is not shared.";
        self.table(f, ["fallbacks", "Heap fallbacks", note], &fallbacks, |_| {
            FALLBACK
        })?;
        let note = "These did not fit the block, and each took an allocation of its own. While a \
                    workspace learns its size, that is expected.";
        self.table(f, ["spills", "Spills", note], &spills, |_| SPILL)?;
        let mut note = format!(
            "{} at event {time}. To lower it, make these smaller or drop them sooner.",
            Bytes(peak)
        );
        if let earlier @ 1.. = peak.saturating_sub(total(&alive)) {
            note += &format!(" Leases from earlier cycles hold {} of it.", Bytes(earlier));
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
        writeln!(
            f,
            r#"<section id="{id}"><h2>{title}</h2><p>{note}</p><table>
<thead><tr><th>Op<th>Shape<th>Line<th>Arrays<th>Size<th>Share<tbody>"#
        )?;
        let all = total(rows).max(1) as f64;
        let amounts = |f: &mut Formatter<'_>, count: usize, bytes: usize| {
            let (size, share) = (Bytes(bytes), 100.0 * bytes as f64 / all);
            writeln!(
                f,
                r#"<td>{count}<td>{size}<td style="--share:{share:.1}%">{share:.1}%"#
            )
        };
        let (shown, rest) = rows.split_at(rows.len().min(MOST_ROWS));
        for row in shown {
            let site = &self.0.sites[row.site];
            write!(
                f,
                r#"<tr data-site="{}"><td>{}{}<td>{:?}<td>{}"#,
                row.site,
                Swatch(colour(site.op)),
                Markup(site.op),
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
            r#"<script id="data" type="application/json">{{"capacity":{},"top":{},"peakTime":{time},"peak":{peak}"#,
            recording.stats.capacity, chart.top,
        )?;
        list(f, "sites", &recording.sites, |f, site| {
            write!(
                f,
                r#"{{"op":{},"shape":"{:?}","bytes":{},"line":{},"colour":"{}"}}"#,
                Json(site.op),
                site.shape,
                site.bytes,
                Json(&site.caller.to_string()),
                chart.colour_of_op(site.op),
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
        write!(f, r#"<i style="background:{}"></i>"#, self.0)
    }
}

/// The arrays of one site.
struct SiteRow {
    site: usize,
    count: usize,
    bytes: usize,
}

/// Groups sizes by their site, the largest sum first.
fn rows(sizes: impl Iterator<Item = (usize, usize)>) -> Vec<SiteRow> {
    let mut sums = BTreeMap::<usize, (usize, usize)>::new();
    for (site, size) in sizes {
        let (count, bytes) = sums.entry(site).or_default();
        (*count, *bytes) = (*count + 1, bytes.saturating_add(size));
    }
    let row = |(site, (count, bytes))| SiteRow { site, count, bytes };
    let mut rows: Vec<_> = sums.into_iter().map(row).collect();
    rows.sort_by_key(|row| Reverse(row.bytes));
    rows
}

fn total(rows: &[SiteRow]) -> usize {
    rows.iter()
        .map(|row| row.bytes)
        .fold(0, usize::saturating_add)
}
