"""A workbook that a script wrote has formulas whose results nobody has computed: they are empty, or 0."""

import io
import re
import zipfile
from xml.etree import ElementTree

_RESULT = re.compile(rb"<f\b[^>]*?(?:/>|>[^<]*</f>)(?:<v>([^<]*)</v>)?")


def has_uncomputed_formulas(content: bytes, sheet: str) -> bool:
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return False
    with zipfile.ZipFile(io.BytesIO(content)) as book:
        if "xl/workbook.xml" not in book.namelist() or b"fullCalcOnLoad" not in (index := book.read("xl/workbook.xml")):
            return False
        [own] = (each for each in ElementTree.fromstring(index).iterfind(".//{*}sheet") if each.get("name") == sheet)
        link = next(value for key, value in own.attrib.items() if key.endswith("}id"))
        links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        results = {
            found[1] for found in _RESULT.finditer(book.read(target[1:] if target[0] == "/" else f"xl/{target}"))
        }
    return bool(results) and results <= {None, b"", b"0"}
