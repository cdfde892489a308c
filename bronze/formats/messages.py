"""A range of Kafka's messages with JSON values, as Sluice stores one: Parquet with each message's very bytes."""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sluice.bronze.formats.json_chunks import Record, chunks_of
from sluice.bronze.formats.json_text import DECODER, Object
from sluice.bronze.formats.records import Chunk, Expected, Source
from sluice.bronze.values.conversion import as_text
from sluice.lakehouse.tables.arrays import flat, only_where
from sluice.lakehouse.tables.lake import OFFSET, PARTITION

MARK = b"sluice.messages"  # in the file's metadata: its topic, its partition and its first offset
SCHEMA = pa.schema(
    [("offset", pa.int64()), ("timestamp", pa.timestamp("ms", "UTC")), ("key", pa.binary()), ("value", pa.binary())]
)
_SCHEMA_ID_BYTES = 5  # that a schema registry's serializer puts before the JSON


def read_messages(file: pq.ParquetFile, expected: Expected) -> Source:
    """A message's line is its place in the range, from 1."""
    about, rows = json.loads(file.metadata.metadata[MARK]), file.read(use_threads=False)
    lines, size = rows["offset"].to_numpy() - about["first"] + 1, rows.num_rows
    own = {f"kafka_{name}": flat(rows[name]) for name in ("offset", "timestamp", "key")}
    own["kafka_partition"] = pa.repeat(about["partition"], size)
    declared = {name: as_text(cells) for name, cells in own.items() if expected.score([name])}
    values, chunks = flat(rows["value"].cast(pa.large_binary())), []
    texts = pc.if_else(pc.starts_with(values, "\0"), pc.binary_slice(values, _SCHEMA_ID_BYTES, 2**31), values)

    def parsed(places: np.ndarray) -> Iterator[Record]:
        return _records(lines[places].tolist(), values.take(places).to_pylist(), "kafka_key" in declared)

    for chunk in chunks_of(texts.fill_null(b""), lines, parsed):
        places = np.searchsorted(lines, chunk.lines.to_numpy())
        more = {name: cells.take(places) for name, cells in declared.items()}
        if chunk.malformed is not None and chunk.malformed.null_count < len(places):
            for name, cells in ((PARTITION, own["kafka_partition"]), (OFFSET, own["kafka_offset"])):
                more[name] = only_where(chunk.malformed.is_valid(), as_text(cells.take(places)))
        chunks.append(Chunk(more | chunk.columns, chunk.lines, chunk.malformed))
    return Source(None, lambda _: chunks, list(dict.fromkeys(name for chunk in chunks for name in chunk.columns)))


def _records(lines: list[int], values: list[bytes | None], keys_count: bool) -> Iterator[Record]:
    """A message without a value is a row only if its key has a column to go to."""
    for line, value in zip(lines, values, strict=True):
        if value is None:
            yield line, "", Object() if keys_count else None
            continue
        try:
            text = (value[_SCHEMA_ID_BYTES:] if value[:1] == b"\0" else value).decode("utf-8")
            yield line, text, DECODER.decode(text.removeprefix("\ufeff"))
        except (ValueError, RecursionError):
            yield line, value.decode(errors="backslashreplace"), None
