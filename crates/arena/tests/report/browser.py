"""The memory report in headless Chromium. `.ci/report` writes the pages and runs this."""

import os
import shutil
import unittest
from pathlib import Path

from playwright.sync_api import sync_playwright

FOLDER = Path(os.environ["REPORT_FOLDER"]).resolve()
HOSTILE_FILE = os.environ["HOSTILE_FILE"]
HOSTILE_NAME = (
    "</title></script><!--<script>window.ran=1</script>"
    '<img src=x onerror="window.ran=1">\'\\&amp;'
)
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-sync", "--disable-component-update"]
BLUE, RED, ORANGE = [0x6E, 0xA8, 0xF0], [0xF0, 0x56, 0x4E], [0xE8, 0x82, 0x0C]

# The middle one of a colour's pixels, and their number, so that tests point where a user would.
FIND_COLOUR = """colour => {
  const canvas = document.getElementById("picture"), box = canvas.getBoundingClientRect();
  const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, 410).data, found = [];
  for (let i = 0; i < pixels.length; i += 4)
    if (colour.every((value, c) => pixels[i + c] === value)) found.push(i / 4);
  const row = Math.floor(found[found.length >> 1] / canvas.width);
  const inRow = found.filter(i => Math.floor(i / canvas.width) === row);
  return [box.left + inRow[inRow.length >> 1] % canvas.width, box.top + row, found.length];
}"""
COUNT_DRAWING = """() => {
  const pen = CanvasRenderingContext2D.prototype, fillRect = pen.fillRect;
  window.drawn = 0;
  pen.fillRect = function (...box) { window.drawn++; fillRect.apply(this, box); };
}"""


class Report(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        playwright = sync_playwright().start()
        cls.addClassCleanup(playwright.stop)
        chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
        assert chromium, "install chromium, or name it in CHROMIUM"
        cls.browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        cls.addClassCleanup(cls.browser.close)

    def open(self, name, **options):
        """Opens a file, and fails the test if it logs an error or loads anything else."""
        size = {"width": 1200, "height": 1100}
        page = self.browser.new_page(viewport=size, offline=True, **options)
        url, problems = (FOLDER / name).as_uri(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda entry: entry.type != "error" or problems.append(entry))
        page.on("request", lambda request: request.url == url or problems.append(request))
        self.addCleanup(lambda: self.assertEqual(problems, []))
        self.addCleanup(page.close)
        page.goto(url)
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        return page

    def hover(self, page, colour):
        x, y, pixels = page.evaluate(FIND_COLOUR, colour)
        self.assertGreater(pixels, 0)
        page.mouse.move(x, y)
        self.assertTrue(page.is_visible("#tip"))
        return page.locator("#tip div").all_text_contents()

    def rows(self, page, table):
        rows = page.locator(f"#{table} tbody tr").all()
        return [[cell.strip() for cell in row.locator("td").all_text_contents()] for row in rows]

    def test_hovering_gives_op_shape_size_and_line(self):
        page = self.open("trouble.html")
        what, size, line, place = self.hover(page, BLUE)
        self.assertEqual((what, size), ("matmul [128, 128]", "64.0 KiB (65,536 bytes)"))
        self.assertEqual(place, "At offset 0, from event 0 to 6")
        source = Path(__file__).with_name("pages.rs").read_text().splitlines()
        self.assertIn("let _first", source[int(line.split(":")[-2]) - 1])
        page.mouse.move(5, 5)
        self.assertFalse(page.is_visible("#tip"))

    def test_spills_and_fallbacks_stand_out_in_both_schemes(self):
        for scheme in ["light", "dark"]:
            page = self.open("trouble.html", color_scheme=scheme)
            self.assertEqual(self.hover(page, ORANGE)[::3], ["sqrt [10]", "Heap fallback"])
            spill = ["concat [96, 128]", "Spilled, from event 2 to 3"]
            self.assertEqual(self.hover(page, RED)[::3], spill)
            self.assertEqual([row[0] for row in self.rows(page, "spills")], ["concat"])
            self.assertEqual([row[0] for row in self.rows(page, "fallbacks")], ["sqrt"])
            page.screenshot(path=FOLDER / f"trouble-{scheme}.png", full_page=True)

    def test_the_peak_and_the_advice_need_no_script(self):
        page = self.browser.new_page(java_script_enabled=False, offline=True)
        self.addCleanup(page.close)
        page.goto((FOLDER / "trouble.html").as_uri())
        self.assertEqual(
            [(row[0], row[4]) for row in self.rows(page, "peak")],
            [("matmul", "64.0 KiB"), ("concat", "48.0 KiB"), ("relu", "32.0 KiB")],
        )
        self.assertIn(f"Config::strict({144 * 1024})", page.inner_text("#advice"))

    def test_names_stay_text(self):
        page = self.open("hostile.html")
        self.assertEqual(page.text_content("h1"), HOSTILE_NAME)
        self.assertEqual(page.title(), f"{HOSTILE_NAME}: memory report")
        what, _, line, _, layer = self.hover(page, RED)
        self.assertEqual(layer, f"layer {HOSTILE_NAME}")
        self.assertEqual(what, f"{HOSTILE_NAME} [96, 128]")
        self.assertIn(HOSTILE_FILE, line)
        row = [f"{HOSTILE_NAME} {layer}", "[96, 128]", line]
        self.assertEqual(self.rows(page, "spills")[0][:3], row)
        self.assertEqual((page.locator("img").count(), page.locator("script").count()), (0, 2))
        self.assertIsNone(page.evaluate("window.ran"))

    def test_names_stay_text_in_the_picture(self):
        page = self.open("hostile.svg")
        self.assertEqual(page.text_content("tspan"), HOSTILE_NAME)
        title = page.locator("rect title").first.text_content()
        self.assertIn(HOSTILE_FILE, title)
        self.assertTrue(title.endswith(f", layer {HOSTILE_NAME}"))
        self.assertEqual(page.locator("img, script, parsererror").count(), 0)

    def test_a_crowd_costs_no_elements_and_hovering_redraws_nothing(self):
        page = self.open("crowd.html")
        self.assertIn("100000", page.inner_text("dl"))
        self.assertLess(page.locator("*").count(), 1000)
        page.evaluate(COUNT_DRAWING)
        self.assertRegex(self.hover(page, BLUE)[0], r"^\w+ \[\d+, 16\]$")
        self.assertEqual(page.evaluate("drawn"), 0)
        page.screenshot(path=FOLDER / "crowd.png")

        x, y, _ = page.evaluate(FIND_COLOUR, BLUE)
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + 30, y + 30)
        page.mouse.up()
        self.assertIn(page.evaluate("drawn"), range(100, 10_000))
        page.screenshot(path=FOLDER / "crowd-zoomed.png")
        page.click("#reset")
        self.assertGreater(page.evaluate("drawn"), 100_000)

    def test_an_empty_cycle_says_so(self):
        self.assertIn("took nothing", self.open("empty.html").inner_text("#advice"))
        self.assertEqual(self.open("empty.svg").locator("parsererror").count(), 0)

    def test_a_step_of_train(self):
        page = self.open("train.html")
        self.assertRegex(self.hover(page, BLUE)[2], r"^examples/train\.rs:\d+:\d+$")
        self.assertEqual(page.locator("#spills, #fallbacks").count(), 0)
        self.assertIn("Keep Config::planned()", page.inner_text("#advice"))
        page.screenshot(path=FOLDER / "train.png", full_page=True)

    def test_a_step_within_a_budget(self):
        page = self.open("budget.html")
        self.assertIn("Under Config::budget(1048576)", page.inner_text("#advice"))
        self.assertIn("recomputed", page.inner_text("figcaption"))
        self.assertIn("floor", page.text_content("#curve svg"))
        self.assertEqual(
            [row[0] for row in self.rows(page, "process")][2:5],
            ["Parameters", "Gradients", "Optimiser state"],
        )
        page.screenshot(path=FOLDER / "budget.png", full_page=True)
        box, tips = page.locator("#plot").bounding_box(), set()
        for x in range(500, 1100, 40):
            for y in range(60, 380, 80):
                page.mouse.move(box["x"] + x, box["y"] + y)
                tips.update(page.locator("#tip div").all_text_contents()[4:])
        for kind in ["backward", "recomputed"]:
            self.assertRegex("\n".join(tips), rf"(?m)^layer \d+, {kind}$")


if __name__ == "__main__":
    unittest.main()
