"""Runs stages in processes of their own, and saves what they report as it comes."""

import json
import os
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from records import MARK, KitResults, StageResult


def kill(process: subprocess.Popen[str]) -> None:
    """Ends a stage with all that it has started."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


class Supervisor:
    """Keeps `results.json` and `log.txt` in `folder` current."""

    def __init__(self, results: KitResults, folder: Path, names: Sequence[str]) -> None:
        self.results, self.folder, self.lock = results, folder, threading.Lock()
        for name in names:
            results["stages"][name] = StageResult(status="unfinished", seconds=0, note="", failures=[], figures={})
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "log.txt").write_text("")
        self.save()

    def save(self) -> None:
        """Replaces the file in one move, so that it is whole whenever the run ends."""
        draft = self.folder / "results.tmp"
        draft.write_text(json.dumps(self.results, indent=1, ensure_ascii=False) + "\n")
        draft.replace(self.folder / "results.json")

    def run_together(self, commands: dict[str, list[str]], seconds: float) -> None:
        """Runs these stages side by side, and ends those that outlast `seconds`."""
        deadline, watched = time.monotonic() + seconds, []
        try:
            for name, command in commands.items():
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                    errors="replace",
                    start_new_session=True,
                )
                reader = threading.Thread(target=self.follow, args=(name, process), daemon=True)
                reader.start()
                watched.append((name, process, reader))
            for name, process, reader in watched:
                reader.join(max(0, deadline - time.monotonic()))
                if reader.is_alive():
                    with self.lock:
                        self.results["stages"][name].update({"status": "timed out", "seconds": round(seconds, 1)})
                        self.save()
                    kill(process)
                    # A process that is stuck in a driver may outlive the signal.
                    reader.join(2)
        finally:
            for _, process, _ in watched:
                kill(process)

    def follow(self, name: str, process: subprocess.Popen[str]) -> None:
        """Reads a stage's output to its end, and gives the verdict."""
        stage, begun, last_line, skipped = self.results["stages"][name], time.monotonic(), "", None
        assert process.stdout
        with process.stdout, (self.folder / "log.txt").open("a", buffering=1) as log:
            for line in process.stdout:
                with self.lock:
                    log.write(f"[{name}] {line.rstrip()}\n")
                    if not line.startswith(MARK):
                        last_line = line.strip() or last_line
                        continue
                    match json.loads(line.removeprefix(MARK)):
                        case "machine", facts:
                            self.results["machine"].update(facts)
                        case "figures", row:
                            stage["figures"].update(row)
                        case "progress", note:
                            stage["note"] = note
                        case "failure", what:
                            stage["failures"].append(what)
                        case "not run", reason:
                            skipped = reason
                    self.save()
        code = process.wait()
        with self.lock:
            if stage["status"] == "timed out":
                return
            if code:
                stage["failures"].append(f"ended with status {code}: {last_line}")
            elif not (stage["failures"] or stage["note"] or skipped):
                stage["failures"].append("reported nothing")
            stage["status"] = "failed" if stage["failures"] else "not run" if skipped else "passed"
            stage["note"], stage["seconds"] = skipped or stage["note"], round(time.monotonic() - begun, 1)
            self.save()


def has_failed(results: KitResults) -> bool:
    """A stage that could not run is no failure, but one that did not finish is."""
    return any(stage["status"] not in ("passed", "not run") for stage in results["stages"].values())
