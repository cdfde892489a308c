"""init."""

import os
import re
import shlex
from argparse import Namespace
from importlib import resources

from sluice.bronze.sources.listing import find_files
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.storage import locate
from sluice.pipelines.cli.terminal import Terminal
from sluice.pipelines.starter.draft import Draft
from sluice.pipelines.starter.from_odcs import draft_from_odcs
from sluice.pipelines.starter.from_samples import draft_from_samples
from sluice.pipelines.starter.names import feed_name_of
from sluice.pipelines.starter.sources import source_entry

_STDOUT = "-"


def init(arguments: Namespace) -> int:
    _check(arguments)
    terminal, places = Terminal(), [locate(place) for place in arguments.files]
    if arguments.example == "shop":
        return _shop(arguments)
    if arguments.example:
        feed = arguments.feed or arguments.example
        text = resources.files("sluice.conf").joinpath(f"{arguments.example}.yaml").read_text("utf-8")
        text, output = re.sub(r"(?m)^feed: .*", f"feed: {feed}", text), arguments.output or f"{feed}.yaml"
    else:
        draft = _draft(arguments, places)
        output = arguments.output or f"{draft.feed}.yaml"
        if places:
            draft.settings.insert(0, source_entry(places, output))
        for warning in draft.warnings:
            terminal.tell(f"note: {warning}")
        text = draft.text
    if output == _STDOUT:
        print(text, end="")
        return 0
    _write_new(output, text)
    word = shlex.quote(output)
    then = f"sluice check {word}, then sluice run {word}" if places else f"sluice check {word} --files FILE"
    terminal.tell(f"Wrote {output}. Read it through. Next: {then}")
    return 0


def _shop(arguments: Namespace) -> int:
    from sluice.pipelines.demo.shop import shop_files

    folder = arguments.output or "shop"
    if arguments.feed or folder == _STDOUT:
        raise SluiceError("The shop is a folder of three feeds. Leave out --feed, and name a folder with --output.")
    if os.path.lexists(folder) and (not os.path.isdir(folder) or os.listdir(folder)):
        raise SluiceError(f"{folder} exists, and is left as it is. Choose another name with --output.")
    files = {each.name: each.read_text("utf-8") for each in resources.files("sluice.conf").joinpath("shop").iterdir()}
    for path, text in (files | {f"landing/{path}": text for path, text in shop_files().items()}).items():
        _write_new(os.path.join(folder, path), text)
    Terminal().tell(f"Wrote three contracts and made-up files to {folder}. Next: sluice run {shlex.quote(folder)}")
    return 0


def _check(arguments: Namespace) -> None:
    if bool(arguments.example) == bool(arguments.files or arguments.odcs):
        raise SluiceError("Give sample files, --from ODCS_FILE, or else --example NAME. See `sluice init --help`.")
    if arguments.feed is not None and not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", arguments.feed):
        raise SluiceError(
            f"--feed {arguments.feed} cannot name a folder. Use an ASCII letter, then letters, digits, - and _."
        )


def _draft(arguments: Namespace, places: list[str]) -> Draft:
    paths = [file.path for file in find_files(places, must_exist=True)]
    if places and not paths:
        raise SluiceError(f"No file found in {', '.join(places)}. Put a sample there.")
    if arguments.odcs:
        return draft_from_odcs(arguments.odcs, arguments.feed)
    return draft_from_samples(arguments.feed or feed_name_of(places[0]), paths)


def _write_new(path: str, text: str) -> None:
    try:
        os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
        with open(path, "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError as error:
        raise SluiceError(
            f"{error.filename} exists, and is left as it is. Choose another name with --output."
        ) from None
    except OSError as error:
        raise SluiceError(f"Cannot write {path}: {error.strerror}. Choose another place with --output.") from None
