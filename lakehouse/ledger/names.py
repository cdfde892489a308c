"""The shortest names that tell a feed's files apart."""

from collections import Counter
from collections.abc import Iterable

from sluice.lakehouse.ledger.deliveries import Ledger


def short_paths(paths: Iterable[str]) -> dict[str, str]:
    """Each file's name, with as many of its folders as it takes."""
    found, left, size = dict[str, str](), {path: path.split("/") for path in paths}, 1
    while left:
        endings = {path: "/".join(parts[-size:]) for path, parts in left.items()}
        counts = Counter(endings.values())
        found |= {path: ending for path, ending in endings.items() if counts[ending] == 1}
        left, size = {path: parts for path, parts in left.items() if path not in found}, size + 1
    return found


def short_names(ledger: Ledger) -> dict[str, str]:
    """By delivery. Files that came to one path differ by their time. A correction has the name of its file."""
    firsts = {name: ledger.first_stretch(each) for name, each in ledger.deliveries.items()}
    files = {each.delivery: each for each in firsts.values()}
    paths, counts = short_paths(each.path for each in files.values()), Counter(e.path for e in files.values())
    came = {event.delivery: event.recorded_at for event in reversed(ledger.events)}
    return {
        name: paths[file.path]
        + (f" ({came[file.delivery]:%d %b %H:%M}, {file.delivery[:6]})" if counts[file.path] > 1 else "")
        for name, file in firsts.items()
    }
