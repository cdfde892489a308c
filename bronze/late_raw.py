"""Raw forms for the deliveries of format 1, which kept none. They are taken wherever the bytes are still found."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace

from sluice.bronze import raw
from sluice.bronze.formats.records import MAX_TEXT_BYTES
from sluice.bronze.sources.base import Offer
from sluice.bronze.sources.files import Files, places_of
from sluice.bronze.sources.listing import find_files
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import Delivery
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import digest_in_name


def without_raw_form(run: Run) -> list[Delivery]:
    return [each for each in run.ledger.deliveries.values() if not (each.raw or each.parent)]


def keep_late(run: Run, offers: Sequence[Offer]) -> None:
    by_digest = {offer.digest: offer for offer in offers}
    found = [each for each in without_raw_form(run) if each.digest in by_digest]
    if found and run.erased:
        _keep_with_blanks(run, [(by_digest[each.digest], each) for each in found if each.rows is not None])
        return
    outcomes = run.engine.each(functools.partial(_keep, run.lake.bronze.uri), [(by_digest[e.digest], e) for e in found])
    _record(run, [(each, kept) for each, kept in zip(found, outcomes, strict=True) if kept])


def search_for_raw_forms(run: Run) -> None:
    """In bronze itself, where the deliveries last lay, and in the contract's source."""
    files, twins = run.lake.bronze.files_by_partition(), []
    for each in without_raw_form(run):
        for file in (file for file in files.get(each.delivery, ()) if digest_in_name(file.path) == each.digest[:32]):
            twins.append((each, raw.keep_twin(each.digest, run.lake.bronze.uri, file.path, file.size)))
    _record(run, twins)
    if not (lacking := without_raw_form(run)):
        return
    places, found = [each.where for each in lacking], []
    with contextlib.suppress(SluiceError):
        places += (
            place for period in {each.period or "" for each in lacking} for place in places_of(run.contract, period)
        )
    for place in dict.fromkeys(places):
        with contextlib.suppress(SluiceError, OSError):
            found += find_files([place], must_exist=False)
    offers = Files(list({file.path: file for file in found}.values())).offers(run)
    keep_late(run, [offer for offer in offers if isinstance(offer, Offer)])


def _keep_with_blanks(run: Run, found: Sequence[tuple[Offer, Delivery]]) -> None:
    from sluice.bronze.erasure.columns import blanking_of
    from sluice.bronze.landing import Landed, Landing, land_all
    from sluice.bronze.typed_rows import Strictness

    reading = run.contract.columns, run.contract.read, run.lake.bronze_layout, Strictness.MAY_LACK_COLUMNS
    results = land_all(run, [Landing(offer, each, *reading, blanking_of(run)) for offer, each in found])
    landed = (each.delivery for each in results if isinstance(each, Landed))
    _record(run, [(run.ledger.deliveries[e.delivery], raw.Kept(e.raw, e.size or 0)) for e in landed if e.raw])


def _keep(bronze: str, task: tuple[Offer, Delivery]) -> raw.Kept | None:
    offer, delivery = task
    try:
        return None if delivery.rows is None and offer.open().size() > MAX_TEXT_BYTES else raw.keep(offer, bronze)
    except (SluiceError, FileNotFoundError):
        return None


def _record(run: Run, found: Sequence[tuple[Delivery, raw.Kept]]) -> None:
    if found:
        run.record(kept.of(replace(each, read_with=None) if each.is_mistyped else each) for each, kept in found)
