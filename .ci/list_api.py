"""Prints the public API of a crate, one member a line, from the pages that rustdoc wrote.

Rustdoc's JSON needs nightly Rust and leaves out what is re-exported from the inner crates, which
is most of the API. The pages hold exactly what users see.

A compatible change only adds lines. So what may grow is split into its members, and what may not,
such as an exhaustive enum or the bounds of a trait that users implement, stays on one line.

The arguments are the folder of pages, the manifest, and optionally a listing made without features.
What that lacks is marked.
"""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from compare_api import lines_of

DECLARATION = re.compile(r'<pre class="rust item-decl">(.*?)</pre>', re.DOTALL)
HEADER = re.compile(r'<h([34]) class="code-header">(.*?)</h\1>', re.DOTALL)
RE_EXPORT = re.compile(r"<dt[^>]*><code>(pub use .*?)</code>", re.DOTALL)
# What follows belongs to other types, or to every type.
FOREIGN = re.compile(
    r'<h2 id="deref-methods.*?(?=<h2 id="trait-impl)|<h2 id="(blanket-impl|aliased-type).*', re.DOTALL
)
# Traits that programs cannot name on stable Rust, and traits that a type lacks.
NO_PROMISE = re.compile(r"(\b(Freeze|UnsafeUnpin|StructuralPartialEq)|!\w+) for\b")
# A bound without a link is a private trait.
PRIVATE_BOUND = re.compile(r"(?:: |\+ |\n +)([A-Z]\w+)")
TRAIT_MEMBER = re.compile(r'<section id="(\w+)\.(\w+)" class="method">.*?<h4 class="code-header">(.*?)</h4>', re.DOTALL)
REQUIRED_SECTION = re.compile(r'<h2 id="required-.*?(?=<h2 id=)', re.DOTALL)
PRIVATE_FIELDS = "/* private fields */"
# These need no private supertrait of their own, since `Element` has one.
SEALED_THROUGH_OTHERS = (" Float", " Number")


def text(markup: str) -> str:
    markup = re.sub(r'<summary.*?</summary>|<a href="#" class="tooltip".*?</a>', "", markup)
    plain = html.unescape(re.sub(r"<[^>]+>", "", markup.replace("<div", " <div").replace("</div>", " ")))
    plain = " ".join(plain.split()).replace("Sync + Send", "Send + Sync")
    return plain.replace("( ", "(").replace(", )", ")").rstrip(",")


def split(line: str, separator: str) -> list[str]:
    """Splits at the separators that lie outside all brackets."""
    parts, depth = [""], 0
    for token in re.findall(r"->|=>|.", line):
        depth += (token in "<([{") - (token in ">)]}")
        if token == separator and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts if part.strip()]


def head_and_body(declaration: str) -> tuple[str, str]:
    head, _, body = declaration.partition("{")
    return head.strip(" ,"), body.removesuffix("}")


def trait(page: str) -> Iterator[str]:
    markup = DECLARATION.findall(page)[0].partition("{")[0]
    private = PRIVATE_BOUND.findall(markup)
    head, _, where = text(markup).partition(" where ")
    name, *supertraits = split(head, ":")
    where = f" where {where}" if where else ""
    if private or name.split("<")[0].endswith(SEALED_THROUGH_OTHERS):
        yield f"{name}{where}"
        bounds = [bound for bound in split(supertraits[0], "+") if bound.split("<")[0] not in private]
        yield from (f"supertrait {bound}" for bound in bounds)
    else:
        yield f"{head}{where}"
        yield "users may implement it"
        for section in REQUIRED_SECTION.findall(page):
            yield from (f"implementors must define {member}" for _, member, _ in TRAIT_MEMBER.findall(section))
    if "is <b>not</b>" not in page.partition('<div class="dyn-compatibility-info">')[2][:60]:
        yield "dyn compatible"
    yield from (text(member) for _, _, member in TRAIT_MEMBER.findall(page))
    for line in impls(page):
        yield re.sub(rf"\b({'|'.join(private)})\b(<[^>]*>)?", "_", line) if private else line


def declaration(line: str) -> Iterator[str]:
    head, body = head_and_body(line)
    if line.startswith("macro_rules!"):
        yield from (f"{head} {arm.removesuffix(' => { ... }')}" for arm in split(body, ";") if "(@" not in arm)
    elif "#[non_exhaustive]" in head or PRIVATE_FIELDS in line:
        head = head.removeprefix("#[non_exhaustive]").strip().removesuffix(f"({PRIVATE_FIELDS});")
        yield f"{head} {{ .. }}"
        yield from (member for member in split(body, ",") if member != PRIVATE_FIELDS)
    else:
        yield line


def impls(page: str) -> Iterator[str]:
    block = ""
    for level, markup in HEADER.findall(page):
        line = text(markup)
        if level == "3":
            block = line
            if " for " in block and not NO_PROMISE.search(block):
                yield block
        elif block and (" for " not in block or line.startswith("type ")):
            yield f"{block} {{ {line} }}"


def members(file: Path) -> Iterator[str]:
    page = FOREIGN.sub("", file.read_text(encoding="utf-8"))
    if file.name.startswith("trait.") and DECLARATION.search(page):
        yield from trait(page)
        return
    for markup in DECLARATION.findall(page) + RE_EXPORT.findall(page):
        yield from declaration(text(markup))
    yield from impls(page)


def features(manifest: Path) -> Iterator[str]:
    table = manifest.read_text(encoding="utf-8").partition("[features]")[2].partition("\n[")[0]
    for name, enabled in re.findall(r"^([\w-]+) = \[(.*?)\]", table, re.MULTILINE | re.DOTALL):
        if name == "default":
            yield from (f"default feature {default}" for default in re.findall(r'"(.*?)"', enabled))
        else:
            yield f"feature {name}"


def main() -> None:
    root, manifest, *bare = map(Path, sys.argv[1:])
    without_features = set(lines_of(bare[0].read_text(encoding="utf-8"))) if bare else None
    items = {"Cargo.toml": set(features(manifest))}
    for file in sorted(root.rglob("*.html")):
        name = [] if file.stem == "index" else [file.stem.split(".")[-1]]
        path = "::".join([root.name, *file.relative_to(root).parent.parts, *name])
        items.setdefault(path, set()).update(members(file))
    for path, lines in items.items():
        if without_features is not None:
            lines = {line if (path, line) in without_features else f"with a feature: {line}" for line in lines}
        if lines:
            print(path, *(f"    {line}" for line in sorted(lines)), sep="\n")


if __name__ == "__main__":
    main()
