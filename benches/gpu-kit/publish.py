"""Writes the tables of a kit's results.json into docs/devices.md, and keeps the file beside this one."""

import argparse
import json
import re
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "peers"))
import summary
from layout import HERE, ROOT
from records import KitResults

PAGE = ROOT / "docs/devices.md"
MARKED = re.compile(r"(<!-- gpu-kit -->\n).*?(<!-- end -->)", re.DOTALL)
DISCLAIMER = re.compile(r"not\s+yet\s+run\s+on\s+a\s+GPU|no\s+GPU\s+but", re.IGNORECASE)


def published(page: str, results: KitResults) -> str:
    """The page with the tables between its marks. Exits unless the results are a GPU's."""
    if reason := summary.why_no_speed(results):
        sys.exit(f"these results are not published, since {reason}")
    if not MARKED.search(page):
        sys.exit(f"{PAGE.name} has no place for the tables; restore `<!-- gpu-kit -->` and `<!-- end -->`")
    return MARKED.sub(lambda marks: f"{marks[1]}\n{summary.markdown(results)}\n\n{marks[2]}", page)


def main() -> None:
    """Writes the page, and names the pages that it has outdated."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the results.json of a run on a GPU")
    file = parser.parse_args().results
    try:
        text = file.read_text()
        page = published(PAGE.read_text(), json.loads(text))
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"{file} is not the results of a kit: {error!r}")
    PAGE.write_text(page)
    (HERE / "results.json").write_text(text)
    for other in [ROOT / "README.md", HERE / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        if DISCLAIMER.search(other.read_text()):
            print(f"{other.relative_to(ROOT)} still says that nothing has run on a GPU")


if __name__ == "__main__":
    main()
