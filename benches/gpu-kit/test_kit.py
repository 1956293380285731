"""The kit's own verdicts and refusals, on made-up stages and results. `.ci/cuda kit` runs these."""

import io
import json
import os
import sys
import tempfile
import unittest
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any
from unittest import mock

sys.path.append(str(Path(__file__).resolve().parents[1] / "peers"))
import assemble
import checks
import publish
import records
import stages
from layout import HERE, Mode
from records import Figures, KitResults, StageResult
from supervisor import Supervisor, has_failed


def results(card: str = "A card", tiny: bool = False, optimised: bool = True, **figures: Figures) -> KitResults:
    """Those of a run in which these stages passed."""
    passed = {
        name: StageResult(status="passed", seconds=1, note="", failures=[], figures=rows)
        for name, rows in figures.items()
    }
    return KitResults(
        commit="abc", optimised=optimised, tiny=tiny, machine={"card": card} if card else {}, stages=passed
    )


def script(text: str) -> list[str]:
    """A stage with this body."""
    return [sys.executable, "-c", f"import sys; sys.path.append({str(HERE)!r}); from records import *; {text}"]


class KitTest(unittest.TestCase):
    """Each test has an empty folder."""

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def saved(self) -> Any:
        """What the supervisor has written."""
        return json.loads((self.folder / "results.json").read_text())

    def test_only_a_stage_that_has_shown_something_passes(self) -> None:
        cases = {
            "progress('fine')": "passed",
            "progress('fine'); not_run('no tool')": "not run",
            "failure('wrong'); progress('fine')": "failed",
            "not_run('no tool'); sys.exit(3)": "failed",
            "progress('fine'); import os; os.kill(os.getpid(), 9)": "failed",
            "print('ok')": "failed",
        }
        supervisor = Supervisor(results(), self.folder, list(cases))
        self.assertTrue(has_failed(self.saved()), "they have not finished")
        supervisor.run_together({body: script(body) for body in cases}, 60)
        for body, stage in self.saved()["stages"].items():
            self.assertEqual(stage["status"], cases[body], body)
            self.assertEqual(has_failed(self.saved() | {"stages": {body: stage}}), cases[body] == "failed")

    def test_a_stage_that_hangs_ends_with_its_children_and_keeps_its_figures(self) -> None:
        body = "import os; figures('row', {'child': (child := os.fork()) or os.execvp('sleep', ['sleep', '99'])})"
        supervisor = Supervisor(results(), self.folder, ["hangs", "next"])
        supervisor.run_together({"hangs": script(f"{body}; os.wait()")}, 2)
        supervisor.run_together({"next": script("progress('fine')")}, 60)
        hangs, following = self.saved()["stages"].values()
        self.assertEqual(
            [hangs["status"], following["status"], has_failed(self.saved())], ["timed out", "passed", True]
        )
        self.assertEqual(hangs["failures"], [], "they would hide how far it came")
        child = Path(f"/proc/{hangs['figures']['row']['child']}/status")
        self.assertTrue(not child.exists() or "zombie" in child.read_text())

    def test_a_sanitizer_must_give_a_clean_summary(self) -> None:
        tool = self.folder / "compute-sanitizer"
        for printed, status, verdict in [
            ("========= ERROR SUMMARY: 0 errors", 0, "progress"),
            ("========= RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)", 0, "progress"),
            ("========= RACECHECK SUMMARY: 2 hazards displayed (0 errors, 2 warnings)", 0, "failure"),
            ("========= ERROR SUMMARY: 0 errors", 1, "failure"),
            ("", 0, "failure"),
            ("========= Error: Device not supported", 1, "not run"),
        ]:
            tool.write_text(f"#!/bin/sh\necho 'ok      a case'\necho '{printed}'\nexit {status}\n")
            tool.chmod(0o755)
            with (
                mock.patch.dict(os.environ, PATH=str(self.folder)),
                mock.patch.object(records, "record") as record,
                redirect_stdout(io.StringIO()),
            ):
                stages.STAGES["racecheck"](Mode(tiny=False, simulated=False))
            self.assertEqual(record.call_args.args[0], verdict, printed)

    def test_the_machine_fails_without_cublas(self) -> None:
        line = "cuda:0: A card, 7 of 8 MiB free; driver for CUDA 13.0; matmul by our own kernel: it is not installed"
        with (
            mock.patch.object(checks, "gpu_check", return_value=[line]),
            mock.patch.object(records, "record") as record,
        ):
            checks.card(Mode(tiny=False, simulated=False))
        record.assert_any_call("machine", {"card": "A card (8 MiB)"})
        record.assert_called_with("failure", "matmul is by our own kernel: it is not installed")

    def test_the_time_outs_leave_room_in_ten_minutes(self) -> None:
        self.assertLess(sum(seconds + 2 for seconds, _ in stages.GROUPS), 590)

    def test_only_a_real_run_is_published(self) -> None:
        page = publish.PAGE.read_text()
        for refused, reason in [
            (results(card="Simulated GPU"), "simulated"),
            (results(tiny=True), "tiny"),
            (results(optimised=False), "unoptimised"),
            (results(card=""), "no card"),
        ]:
            with self.assertRaisesRegex(SystemExit, reason):
                publish.published(page, refused)
        real = results(
            steps={"MLP": {"ndspace": 2e-3, "PyTorch": 1e-3, "ndspace bytes": 1024, "PyTorch bytes": 3 << 20}},
            avx512={"CNN": {"ndspace AVX-512": 1, "ndspace AVX2": 2, "PyTorch AVX-512": 4, "PyTorch AVX2": 12}},
        )
        written = publish.published(page, real)
        self.assertIn("| MLP | 2.00 ms | **0.50×** | 1 KiB | 3 MiB |", written)
        self.assertIn("| CNN | AVX-512 | 1.00 s | 2.00× | 3.00× | 4.00× |", written)
        self.assertEqual(publish.published(written, real), written)

    def test_a_kit_that_is_too_large_is_refused(self) -> None:
        kit = self.folder / "kit"
        (kit / "bin").mkdir(parents=True)
        with (kit / "bin/program").open("wb") as file:
            file.truncate((64 << 20) - 1)
        self.assertEqual(assemble.check_size(kit), (64 << 20) - 1)
        (kit / "more").write_text("1")
        with self.assertRaisesRegex(SystemExit, "under 64 MiB"):
            assemble.check_size(kit)
        self.assertFalse(kit.exists())


if __name__ == "__main__":
    unittest.main()
