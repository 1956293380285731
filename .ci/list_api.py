"""Prints the public API of `ndspace`, one item a line, from the pages that rustdoc wrote.

Rustdoc's JSON needs nightly Rust and leaves out what is re-exported from the inner crates, which
is most of the API. The pages hold exactly what users see.
"""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

DECLARATION = re.compile(r'<pre class="rust item-decl">(.*?)</pre>', re.DOTALL)
HEADER = re.compile(r'<h([34]) class="code-header">(.*?)</h\1>', re.DOTALL)
RE_EXPORT = re.compile(r'<dt[^>]*><code>(pub use .*?)</code>', re.DOTALL)
# What follows belongs to other types, or to every type.
FOREIGN = re.compile(r'<h2 id="deref-methods.*?(?=<h2 id="trait-impl)|<h2 id="blanket-impl.*', re.DOTALL)
# Traits that programs cannot name on stable Rust.
UNSTABLE = re.compile(r"\b(Freeze|UnsafeUnpin|StructuralPartialEq) for\b")


def text(markup: str) -> str:
    markup = re.sub(r'<summary.*?</summary>|<a href="#" class="tooltip".*?</a>', "", markup)
    plain = html.unescape(re.sub(r"<[^>]+>", "", markup.replace("<div", " <div")))
    plain = " ".join(re.sub(r"// (Required|Provided) .*", "", plain).split())
    return plain.replace("( ", "(").replace(", )", ")").rstrip(",")


def items(page: str) -> Iterator[str]:
    page = FOREIGN.sub("", page)
    yield from map(text, DECLARATION.findall(page) + RE_EXPORT.findall(page))
    inherent = None
    for level, markup in HEADER.findall(page):
        line = text(markup)
        if level == "3":
            inherent = None if " for " in line else line
            if inherent is None and not UNSTABLE.search(line):
                yield line
        elif inherent is not None:
            yield f"{inherent} {{ {line} }}"
        elif line.startswith("type ") and " = " in line:
            yield line


def main() -> None:
    root = Path(sys.argv[1])
    for file in sorted(root.rglob("*.html")):
        lines = sorted(set(items(file.read_text(encoding="utf-8"))))
        if lines:
            name = [] if file.stem == "index" else [file.stem.split(".")[-1]]
            print("::".join([root.name, *file.relative_to(root).parent.parts, *name]))
            print("".join(f"    {line}\n" for line in lines), end="")


if __name__ == "__main__":
    main()
