"""A contract from an Open Data Contract Standard v3 file, with a list of what could not be carried over."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from pydantic import ValidationError

from sluice.lakehouse.contract.model import Contract, name_key
from sluice.lakehouse.contract.references import check_references
from sluice.lakehouse.errors import SluiceError
from sluice.pipelines.starter.draft import Draft, Entry, column_entry
from sluice.pipelines.starter.first_gold import first_gold
from sluice.pipelines.starter.names import column_names, feed_name, unused
from sluice.pipelines.starter.odcs_columns import Body, NotCarried, column_settings, constraints
from sluice.pipelines.starter.odcs_model import DataContract, Part, Quality, SchemaObject, load_odcs
from sluice.pipelines.starter.odcs_quality import translate


def draft_from_odcs(path: str, feed: str | None) -> Draft:
    odcs = load_odcs(path)
    table = _chosen(odcs, path, feed)
    heading = f"Written by `sluice init` from {os.path.basename(path)} ({odcs.id} {odcs.version}, {odcs.api_version})."
    draft = Draft(feed or feed_name(table.name), [heading, *filter(None, [table.description.strip()])])
    carrier = _Carrier(draft, table)
    carrier.add_columns(path)
    carrier.add_checks()
    draft.gold = first_gold({name: c["type"] for name, c in carrier.columns.items() if not c.get("sensitive")}, True)
    others = [f"the schema object {each.name}; choose it with --feed" for each in odcs.objects if each is not table]
    draft.warnings = [f"Not carried over: {each}." for each in (*others, *carrier.left, *_unread(odcs, table))]
    return draft


def _chosen(odcs: DataContract, path: str, feed: str | None) -> SchemaObject:
    tables = [each for each in odcs.objects if each.properties]
    if not tables:
        raise SluiceError(f"{path} has no schema object with properties. Add one, or give sample files without --from.")
    wanted = name_key(feed or "")
    named = [each for each in tables if wanted in map(name_key, (each.name, each.physical_name or each.name))]
    if feed and not named and len(tables) > 1:
        raise SluiceError(
            f"{path} has no schema object {feed}. Give --feed one of {', '.join(t.name for t in tables)}."
        )
    return (named or tables)[0]


class _Carrier:
    def __init__(self, draft: Draft, table: SchemaObject) -> None:
        self._draft, self._table = draft, table
        self._names = column_names([each.name for each in table.properties])
        self.columns: dict[str, dict[str, Any]] = {}
        self.left: list[str] = []

    def add_columns(self, path: str) -> None:
        for given in self._table.properties:
            name = self._names[given.name]
            if not given.name:
                raise SluiceError(f"{path}: A property of {self._table.name} has no name. Give it one.")
            if name in self.columns:
                raise SluiceError(f"{path}: The property {given.name} is given twice. Keep one.")
            settings = column_settings(name, given, self.left)
            self.columns[name] = {key: value for key, value in settings.items() if value}
            self._draft.columns.append(column_entry(name, settings, " ".join(given.description.split())[:100]))
        if problem := _problem(columns=self.columns):
            raise SluiceError(f"{path}: {problem}")

    def add_checks(self) -> None:
        properties = self._table.properties
        typed = {name_key(given): (name, self.columns[name]["type"]) for given, name in self._names.items()}
        key = sorted((each for each in properties if each.primary_key), key=lambda each: each.primary_key_position)
        key = key or [each for each in properties if each.unique and each.required][:1]
        if key:
            self._draft.settings.append(Entry("key", [self._names[each.name] for each in key]))
        for given in properties:
            name, kind = typed[name_key(given.name)]
            for label, rule in constraints(name, kind, given):
                self._add(label, rule)
            is_unique = given.unique and key != [given]
            unique = [Quality.model_validate({"metric": "duplicateValues", "mustBe": "0"})] if is_unique else []
            if is_unique:
                self.left.append(f"{given.name}: unique across deliveries; a gate checks it within each")
            for check in (*unique, *given.quality):
                self._add_quality(check, (name, kind), typed)
        for check in self._table.quality:
            self._add_quality(check, None, typed)

    def _add_quality(self, check: Quality, column: tuple[str, str] | None, typed: dict[str, tuple[str, str]]) -> None:
        what = check.metric or check.rule or check.type
        label = check.id or check.name or (f"{column[0]}_{what}" if column else what)
        label = "_".join(re.findall(r"\w+", label))[:100] or "check"
        self._add(label, lambda: translate(check, column, typed))

    def _add(self, label: str, make: Callable[[], Body]) -> None:
        try:
            body = make()
            section, entries = ("gates", self._draft.gates) if "measure" in body else ("rules", self._draft.rules)
            name = unused(f"input.{label}" if section == "gates" else label, {name_key(each.name) for each in entries})
            if problem := _problem(columns=self.columns, **{section: {name: body}}):
                raise NotCarried(problem.rstrip("."))
        except NotCarried as reason:
            self.left.append(f"the check {label}: {reason}")
        else:
            entries.append(Entry(name, body))


def _problem(**sections: Any) -> str | None:
    """Why a contract with these sections would be refused."""
    try:
        # As when it is read from the file, where every number is text.
        as_text = json.dumps({"feed": "feed", **sections}, default=str)
        check_references(Contract.model_validate_json(as_text))
    except ValidationError as error:
        detail = error.errors()[0]
        return f"{'.'.join(map(str, detail['loc'][1:3]))}: {detail['msg'].removeprefix('Value error, ')}"
    except SluiceError as error:
        return str(error).splitlines()[0].removeprefix(":1: ")
    return None


def _unread(odcs: DataContract, table: SchemaObject) -> Iterator[str]:
    owners: dict[str, list[str]] = defaultdict(list)
    for given in table.properties:
        parts: list[Part] = [given, given.logical_type_options, *(q for q in given.quality if q.type == "library")]
        for key in dict.fromkeys(key for part in parts for key in part.unread):
            owners[key].append(given.name)
    for key, names in owners.items():
        yield f"{key}, of {', '.join(names[:5])}" + (f" and {len(names) - 5} more" if len(names) > 5 else "")
    of_checks = [key for check in table.quality if check.type == "library" for key in check.unread]
    for keys, owner in (([*table.unread, *of_checks], table.name), (odcs.unread, "the contract")):
        if keys:
            yield f"{', '.join(dict.fromkeys(keys))}, of {owner}"
