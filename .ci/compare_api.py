"""Fails if the listing on standard input breaks a program written against the released listing."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

OPEN_TRAIT = "users may implement it"
DUTY = "implementors must define "
ARGUMENT_NAME = re.compile(r"(\(|, )(mut )?[a-z_]\w*: ")

Member = tuple[str, str]


def lines_of(listing: str) -> Iterator[Member]:
    item = ""
    for line in listing.splitlines():
        if line.startswith(" "):
            yield item, line.strip()
        else:
            item = line


def members(listing: str) -> set[Member]:
    found = set()
    for item, member in lines_of(listing):
        if re.search(r"\bfn \w", member):
            member = ARGUMENT_NAME.sub(r"\1", member).replace("(mut self", "(self")
        # A `const fn` also keeps the promise of a plain one.
        found |= {(item, member), (item, member.replace("const fn ", "fn "))}
    return found


def breaks(released: set[Member], current: set[Member]) -> list[str]:
    lost = [f"{item} has lost: {line}" for item, line in released - current if not line.startswith(DUTY)]
    duties = [
        f"{item} asks more: {line}"
        for item, line in current - released
        if line.startswith(DUTY) and (item, OPEN_TRAIT) in released
    ]
    return sorted(lost + duties)


def main() -> None:
    released = members(Path(sys.argv[1]).read_text(encoding="utf-8"))
    if found := breaks(released, members(sys.stdin.read())):
        sys.exit("\n".join([*found, "This breaks the released API. Restore it, and add what is new beside it."]))


if __name__ == "__main__":
    main()
