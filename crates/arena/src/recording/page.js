"use strict";
// The picture is drawn once for each view. What follows the pointer has a canvas of its own.
const element = (id) => document.getElementById(id);
const data = JSON.parse(element("data").textContent);
const buffers = data.buffers.map(([site, born, end, offset, size, isSpill]) => (
  { site: data.sites[site], born, end, offset, size, isSpill }
));
const fallbacks = data.fallbacks.map(([site, time]) => ({ site: data.sites[site], time }));
const [plot, tip, reset] = ["plot", "tip", "reset"].map(element);

const LEFT = 76;
const whole = { from: 0, to: data.live.length, low: 0, high: data.top };
const map = { top: 28, bottom: 388 };
const live = { top: 436, bottom: 516, low: 0, high: data.liveTop };
let view = whole;
let right = 0;
let dragStart = null;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const colour = (name) => getComputedStyle(plot).getPropertyValue(`--${name}`);
const xOf = (time) => LEFT + ((right - LEFT) * (time - view.from)) / (view.to - view.from);
const timeAt = (x) => view.from + ((x - LEFT) * (view.to - view.from)) / (right - LEFT);
const yOf = (panel, bytes) =>
  panel.bottom - ((panel.bottom - panel.top) * (bytes - panel.low)) / (panel.high - panel.low);
const offsetAt = (y) => map.low + ((map.bottom - y) * (map.high - map.low)) / (map.bottom - map.top);
const isInView = (one) =>
  one.end > view.from && one.born < view.to && one.offset + one.size > view.low && one.offset < view.high;

// A tick on an axis has the digits that its `step` needs, and no zeros at the end.
function size(bytes, step) {
  const power = clamp(Math.floor(Math.log2(bytes) / 10), 0, 4);
  const unit = 1024 ** power;
  const digits = step ? clamp(Math.ceil(Math.log10(unit / step)) + 1, 0, 5) : Math.min(power, 1);
  const number = (bytes / unit).toFixed(digits);
  return `${step ? Number(number) : number} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// At least a pixel each way, so that no buffer is lost.
function boxOf(one) {
  const x = Math.max(xOf(one.born), LEFT);
  const top = Math.max(yOf(map, one.offset + one.size), map.top);
  const bottom = Math.min(yOf(map, one.offset), map.bottom);
  return [x, top, Math.max(Math.min(xOf(one.end), right) - x, 1), Math.max(bottom - top, 1)];
}

function blank(id) {
  const canvas = element(id);
  canvas.width = plot.clientWidth * devicePixelRatio;
  canvas.height = plot.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return pen;
}

function write(pen, text, x, y, align, fill) {
  pen.textAlign = align;
  pen.fillStyle = fill;
  pen.fillText(text, x, y);
}

function dashes(pen, x0, y0, x1, y1) {
  pen.strokeStyle = colour("ink");
  pen.setLineDash([5, 4]);
  pen.beginPath();
  pen.moveTo(x0, y0);
  pen.lineTo(x1, y1);
  pen.stroke();
}

function drawGrid(pen, panel, title, ticks) {
  write(pen, title, LEFT, panel.top - 14, "left", colour("ink"));
  const step = 2 ** Math.ceil(Math.log2((panel.high - panel.low) / ticks));
  for (let bytes = Math.ceil(panel.low / step) * step; bytes <= panel.high; bytes += step) {
    write(pen, size(bytes, step), LEFT - 8, yOf(panel, bytes), "right", colour("faint"));
    pen.fillStyle = colour("rule");
    pen.fillRect(LEFT, Math.round(yOf(panel, bytes)), right - LEFT, 1);
  }
}

function drawLimits(pen, panel) {
  const y = yOf(panel, data.capacity);
  if (data.capacity > panel.low && data.capacity <= panel.high) dashes(pen, LEFT, y, right, y);
  const where = data.capacity > panel.high ? ", off the scale" : data.capacity ? " (dashed)" : "";
  write(pen, `capacity ${size(data.capacity)}${where}`, right, panel.top - 14, "right", colour("faint"));
}

function drawBudget(pen) {
  const isShown = data.budget <= live.high;
  const text = `budget ${size(data.budget)}${isShown ? "" : ", off the scale"}`;
  write(pen, text, (LEFT + right) / 2, live.top - 14, "center", colour("budget"));
  if (isShown) pen.fillRect(LEFT, Math.round(yOf(live, data.budget)) - 1, right - LEFT, 2);
}

function stripes(pen) {
  const tile = Object.assign(document.createElement("canvas"), { width: 8, height: 8 });
  const tilePen = Object.assign(tile.getContext("2d"), { strokeStyle: "#14181f70", lineWidth: 1.5 });
  tilePen.stroke(new Path2D("M-4 4l8-8M0 8l8-8M4 12l8-8"));
  return pen.createPattern(tile, "repeat");
}

function drawBuffers(pen) {
  const spill = colour("spill");
  const labelled = [];
  let fill = null;
  // Spills go last, so that a crowd cannot hide one.
  const shown = buffers.filter(isInView).sort((a, b) => a.isSpill - b.isSpill);
  for (const one of shown) {
    const [x, y, width, height] = boxOf(one);
    const wanted = one.isSpill ? spill : one.site.colour;
    if (wanted !== fill) pen.fillStyle = fill = wanted;
    pen.fillRect(x, y, width > 3 ? width - 1 : width, height > 3 ? height - 1 : height);
    if (width > 30 && height > 14) labelled.push(one);
  }
  pen.fillStyle = stripes(pen);
  for (const one of shown) if (one.site.isRecomputed) pen.fillRect(...boxOf(one));
  for (const one of labelled) {
    const [x, y, width, height] = boxOf(one);
    const fits = (text) => pen.measureText(text).width + 8 < width;
    const text = [`${one.site.op} ${one.site.shape}`, one.site.op].find(fits);
    if (text) write(pen, text, x + width / 2, y + height / 2, "center", "#14181f");
  }
}

function drawFallbacks(pen) {
  pen.fillStyle = colour("fallback");
  const columns = new Set(fallbacks.map((one) => Math.round(xOf(one.time + 0.5))));
  for (const x of columns) {
    if (x >= LEFT && x <= right) pen.fill(new Path2D(`M${x} ${map.bottom + 3}l8 14h-16z`));
  }
}

// Each column shows the most of its events, so that no peak is lost.
function drawLive(pen) {
  const outline = new Path2D(`M${LEFT} ${live.bottom}`);
  for (let x = LEFT; x < right; x++) {
    let most = 0;
    for (let time = Math.floor(timeAt(x)); time < Math.min(timeAt(x + 1), view.to); time++) {
      most = Math.max(most, data.live[time]);
    }
    outline.lineTo(x, yOf(live, most));
    outline.lineTo(x + 1, yOf(live, most));
  }
  outline.lineTo(right, live.bottom);
  pen.fillStyle = pen.strokeStyle = colour("accent");
  pen.stroke(outline);
  pen.globalAlpha = 0.25;
  pen.fill(outline);
  pen.globalAlpha = 1;
}

function drawTime(pen) {
  const least = Math.max(((view.to - view.from) * 90) / (right - LEFT), 1);
  const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(least))).find((n) => n >= least);
  for (let time = Math.ceil(view.from / step) * step; time < view.to; time += step) {
    write(pen, time.toLocaleString("en"), xOf(time), live.bottom + 13, "center", colour("faint"));
  }
  write(pen, "time, in allocations and frees", (LEFT + right) / 2, live.bottom + 31, "center", colour("faint"));
  const x = xOf(data.peakTime + 0.5);
  if (data.peak > 0 && x >= LEFT && x <= right) {
    pen.fillStyle = colour("ink");
    pen.fillRect(x - 0.5, yOf(live, data.peak), 1, live.bottom - yOf(live, data.peak));
    const side = x > right - 120 ? -1 : 1;
    write(pen, `peak ${size(data.peak)}`, x + 6 * side, live.bottom - 10, side > 0 ? "left" : "right", colour("ink"));
  }
}

function show(next) {
  view = next;
  right = Math.max(plot.clientWidth - 4, LEFT + 1);
  Object.assign(map, { low: view.low, high: view.high });
  reset.disabled = view === whole;
  const pen = blank("picture");
  drawGrid(pen, map, "Offset in the block", 8);
  drawGrid(pen, live, "Bytes alive", 3);
  drawBuffers(pen);
  drawFallbacks(pen);
  drawLive(pen);
  drawTime(pen);
  drawLimits(pen, map);
  drawLimits(pen, live);
  if (data.budget) drawBudget(pen);
  highlight([]);
}

function highlight(chosen) {
  tip.hidden = true;
  const pen = blank("pointer");
  pen.strokeStyle = colour("ink");
  pen.lineWidth = 2;
  for (const one of chosen.filter(isInView).slice(0, 5000)) pen.strokeRect(...boxOf(one));
  return pen;
}

function nearest(items, distance, reach) {
  let best;
  for (const item of items) {
    const away = distance(item);
    if (away < reach) [best, reach] = [item, away];
  }
  return best;
}

// The buffer at a point, if there is one, and the lines of the tip.
function lookUp(x, y) {
  const facts = ({ op, shape, bytes, line }) => [`${op} ${shape}`, `${size(bytes)} (${bytes.toLocaleString("en")} bytes)`, line];
  if (x < LEFT || x >= right || y < map.top || y > live.bottom) return {};
  if (y >= live.top) {
    const time = Math.floor(timeAt(x));
    return { lines: [`${size(data.live[time])} alive`, `at event ${time}`] };
  }
  if (y > map.bottom + 2) {
    const found = nearest(fallbacks, (one) => Math.abs(xOf(one.time + 0.5) - x), 9);
    return found ? { lines: [...facts(found.site), "Heap fallback", found.site.origin] } : {};
  }
  const buffer = nearest(buffers, (one) => Math.max(
    0, xOf(one.born) - x, x - xOf(one.end), yOf(map, one.offset + one.size) - y, y - yOf(map, one.offset),
  ), 3);
  if (!buffer) return {};
  const place = buffer.isSpill ? "Spilled" : `At offset ${buffer.offset.toLocaleString("en")}`;
  return { buffer, lines: [...facts(buffer.site), `${place}, from event ${buffer.born} to ${buffer.end}`, buffer.site.origin] };
}

function hover([x, y]) {
  const { buffer, lines } = lookUp(x, y);
  highlight(buffer ? [buffer] : []);
  if (!lines) return;
  tip.replaceChildren(...lines.filter(Boolean).map((textContent) => Object.assign(document.createElement("div"), { textContent })));
  tip.hidden = false;
  const fitsRight = x + 16 + tip.offsetWidth < right;
  tip.style.left = `${Math.max(fitsRight ? x + 16 : x - 16 - tip.offsetWidth, 0)}px`;
  tip.style.top = `${y + 16}px`;
}

// A flat drag, or one that begins below the buffers, chooses times only.
function selection([x0, y0], [x1, y1]) {
  const [left, end] = [x0, x1].map((x) => clamp(x, LEFT, right)).sort((a, b) => a - b);
  const isFlat = Math.abs(y1 - y0) < 16 || y0 > map.bottom;
  const ys = isFlat ? [map.top, map.bottom] : [y0, y1].map((y) => clamp(y, map.top, map.bottom));
  return { left, end, top: Math.min(...ys), bottom: Math.max(...ys) };
}

function pointOf(event) {
  const { left, top } = plot.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

plot.onpointerdown = (event) => {
  if (event.button !== 0) return;
  dragStart = pointOf(event);
  plot.setPointerCapture(event.pointerId);
};
plot.onpointermove = (event) => {
  if (!dragStart) return hover(pointOf(event));
  const { left, end, top, bottom } = selection(dragStart, pointOf(event));
  highlight([]).strokeRect(left, top, end - left, bottom - top);
};
plot.onpointerup = (event) => {
  if (!dragStart) return;
  const { left, end, top, bottom } = selection(dragStart, pointOf(event));
  dragStart = null;
  if (end - left < 6) return hover(pointOf(event));
  const [from, low] = [Math.floor(timeAt(left)), Math.floor(offsetAt(bottom))];
  show({ from, to: Math.min(Math.ceil(timeAt(end)), whole.to), low, high: Math.max(Math.ceil(offsetAt(top)), low + 64) });
};
plot.onpointercancel = () => (dragStart = null);
plot.onpointerleave = (event) => event.pointerType === "touch" || highlight([]);
plot.ondblclick = reset.onclick = () => show(whole);
for (const row of document.querySelectorAll("tr[data-site]")) {
  row.onpointerenter = () => highlight(buffers.filter((one) => one.site === data.sites[row.dataset.site]));
  row.onpointerleave = () => highlight([]);
}
matchMedia("(prefers-color-scheme: dark)").onchange = () => show(view);
// This also draws the first picture.
new ResizeObserver(() => show(view)).observe(plot);
