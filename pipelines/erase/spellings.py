"""A subject is named as silver shows them, and bronze holds what arrived before `derive` cleaned it."""

import re
from collections import defaultdict

from sluice.lakehouse.contract.model import SILVER
from sluice.lakehouse.derive import derive, sources_of_steps
from sluice.lakehouse.engines.queries import collect, running
from sluice.lakehouse.erasure.links import Place
from sluice.lakehouse.run import Run
from sluice.lakehouse.sql.text import is_in, literal, mentioned, quoted
from sluice.lakehouse.tables.pieces import pieces_of
from sluice.pipelines.erase.subjects import Subjects

_ONE_OF_COLUMNS = re.compile(r"\s*(coalesce|nvl|ifnull)\([\w\s,`]+\)\s*", re.IGNORECASE)


def with_spellings(run: Run, subjects: Subjects) -> tuple[Subjects, set[str]]:
    """Also gives those of the subjects' own values that some row has once it is derived."""
    found, met = defaultdict[Place, set[str]](set, {place: set(values) for place, values in subjects.items()}), set()
    for step in (step for step in run.contract.steps if (SILVER, step.name) in subjects):
        values = subjects[SILVER, step.name]
        if mentioned(step.sql, ["upper", "lower", "ucase", "lcase"]):
            found[SILVER, step.name] |= {each for value in values for each in (value.upper(), value.lower())}
        for source in step.sources if _ONE_OF_COLUMNS.fullmatch(step.sql) else ():
            found[SILVER, source] |= values
        sources = sorted(step.sources)
        for value, *arrived in _arrived_as(run, step.name, sources, values):
            met.add(value)
            for source, text in zip(sources, arrived, strict=True):
                if text and text.strip() and (len(sources) == 1 or text.strip().casefold() == value.casefold()):
                    found[SILVER, source].add(text.strip())
    return found, met


def _arrived_as(run: Run, name: str, sources: list[str], values: set[str]) -> list[tuple[str, ...]]:
    """Each of the values that the column takes, with the text of its sources in such a row."""
    contract, bronze, steps = run.contract, run.lake.bronze, run.contract.steps_for([name])
    schema = run.lake.bronze_layout.schema.empty_table().select(sources_of_steps(steps)).schema
    rows = run.engine.read_pieces([piece for file in bronze.files() for piece in pieces_of(bronze.uri, file)], schema)
    rows = rows.selectExpr("*", *(f"cast({quoted(each)} as string) as _arrived{at}" for at, each in enumerate(sources)))
    value = f"cast({quoted(name)} as string)"
    rows = derive(rows, contract, steps, is_lenient=True).where(is_in(value, map(literal, sorted(values))))
    with running(contract.place("derive", name)):
        return collect(rows.selectExpr(value, *(f"_arrived{at}" for at in range(len(sources)))).distinct())
