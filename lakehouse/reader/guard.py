"""What a user's query may do: read the feed's tables and no other file, and compute on no masked value.

It goes by DuckDB's own parse of the query.
"""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from sluice.lakehouse.errors import SluiceError, did_you_mean
from sluice.lakehouse.tables.lake import RESCUED

Node = dict[str, Any]
_MAKE_ROWS = ("range", "generate_series", "unnest", "json_each", "json_tree", "repeat")
_TAKE_A_KEY = ("->>", "json_extract", "json_extract_string")


def tables_read(tree: Node, known: Collection[str]) -> set[str]:
    by_folded, found = {name.casefold(): name for name in known}, set[str]()
    own = {each["key"].casefold() for node in _nodes(tree) for each in node.get("cte_map", {}).get("map", ())}
    for node in _nodes(tree):
        if node.get("type") == "TABLE_FUNCTION" and node["function"].get("function_name") not in _MAKE_ROWS:
            raise _not_a_table(node["function"].get("function_name", ""), known)
        if node.get("type") in ("BASE_TABLE", "SHOW_REF") and node.get("show_type") != "SHOW_SPECIAL":
            name = node.get("table_name", "")
            if name.casefold() in by_folded:
                found.add(by_folded[name.casefold()])
            # DuckDB takes a name with a dot for a file's.
            elif name and not (name.casefold() in own and re.fullmatch(r"[\w -]+", name)):
                raise _not_a_table(name, known)
            if node.get("schema_name", "") not in ("", "main") or node.get("catalog_name"):
                raise _not_a_table(f"{node['schema_name']}.{name}", known)
    return found


def _not_a_table(name: str, known: Collection[str]) -> SluiceError:
    advice = did_you_mean(name, known) or f" They are {', '.join(known)}."
    return SluiceError(f"The query is not valid. It may read the feed's tables, and {name} is none of them.{advice}")


def _nodes(tree: Any) -> Iterator[Node]:
    coming = [tree]
    while coming:
        if isinstance(node := coming.pop(), dict):
            yield node
        coming += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()


class MaskGuard:
    """A masked column may be shown, counted and tested for null. Anything else would give the result for ***."""

    def __init__(self, hidden_in: Callable[[str], set[str]], open_keys: Collection[str]) -> None:
        self._hidden_in, self._open_keys = hidden_in, open_keys
        self._masked: set[str] = set()
        self._rows: set[str] = set()  # tables and aliases, which stand for whole rows

    def check(self, tree: Node) -> None:
        for node in (each for each in _nodes(tree) if each.get("type") == "BASE_TABLE"):
            self._masked |= {name.casefold() for name in self._hidden_in(node["table_name"])}
        known = -1
        while self._masked and known < (known := len(self._masked) + len(self._rows)):
            self._follow_aliases(tree)
        if self._masked:
            self._visit(tree, may_show=True)

    def _follow_aliases(self, tree: Node) -> None:
        for node in _nodes(tree):
            if node.get("class") == "COLUMN_REF" and node.get("alias") and self._name(node):
                self._masked.add(node["alias"].casefold())
            elif node.get("class") == "STAR":
                renames = (each for each in node.get("rename_list", ()) if self._masked & _words(each["key"]))
                self._masked |= {each["value"].casefold() for each in renames}
            elif node.get("type") == "SET_OPERATION_NODE":
                self._follow_a_union([_items(each) for each in node["children"]])
            elif self._gives_masked_values(node):
                self._masked |= {name.casefold() for name in node.get("aliases") or node.get("column_name_alias") or ()}
                self._rows |= {node[key].casefold() for key in ("alias", "table_name", "key") if node.get(key)}

    def _follow_a_union(self, selects: list[list[Node]]) -> None:
        """The first one names the columns of all."""
        for items in selects[1:]:
            has_a_star = any(item["class"] == "STAR" for item in (*selects[0], *items))
            for at, first in enumerate(selects[0]):
                if any(map(self._name, items if has_a_star else items[at : at + 1])):
                    self._masked |= _words([first.get("alias") or first.get("column_names", [])[-1:]])

    def _gives_masked_values(self, node: Node) -> bool:
        if node.get("type") == "BASE_TABLE":
            return bool(self._hidden_in(node["table_name"])) or node["table_name"].casefold() in self._rows
        is_a_query = "query_node" in node.get("value", node) if isinstance(node.get("value", node), dict) else False
        items = (item for each in _nodes(node) for item in each.get("select_list", ()))
        return (is_a_query or "column_name_alias" in node) and any(map(self._name, items))

    def _name(self, node: Node) -> str | None:
        """Of the masked column that a bare reference gives."""
        if node.get("class") == "COLUMN_REF":
            names = [name.casefold() for name in node["column_names"]]
            if names[-1] in self._masked:
                return str(node["column_names"][-1])
            return min(self._masked) if len(names) == 1 and names[0] in self._rows else None
        if node.get("class") in ("STAR", "POSITIONAL_REFERENCE"):
            left_out = _words([node.get("exclude_list"), node.get("qualified_exclude_list")])
            return min(self._masked - left_out, default=None, key=lambda name: (name == RESCUED, name))
        return None

    def _visit(self, node: Any, may_show: bool) -> None:
        if not isinstance(node, dict):
            for each in node if isinstance(node, list) else ():
                self._visit(each, may_show)
            return
        if self._is_harmless(node):
            return
        if name := self._name(node) or self._read_unnamed(node):
            raise SluiceError(f"This reads {name}, which is masked. Add --reveal to compute from a sensitive column.")
        if "class" in node:
            may_show = node.get("subquery_type") == "EXISTS"
        may_show = may_show and not _compares_rows(node)
        for key, value in node.items():
            if key == "select_list" and may_show:
                value = [item.get("replace_list") if self._name(item) else item for item in value]
            self._visit(value, may_show)

    def _read_unnamed(self, node: Node) -> str | None:
        """A masked column that a join, an order or a summary reads without an expression that names it."""
        if node.get("ref_type") == "NATURAL" or node.get("type") == "PIVOT" or node.get("show_type") == "SUMMARY":
            sources = [node[key] for key in ("left", "right", "source", "query") if node.get(key)]
            if all(self._is_a_masked_source(each) for each in sources):
                return min(self._masked - {RESCUED} or self._masked)
        items = _items(node)
        for order in (each["expression"] for part in node.get("modifiers", ()) for each in part.get("orders", ())):
            at = int(order["literal"]["text"]) if order.get("literal", {}).get("kind") == "INTEGER" else None
            if order["class"] == "STAR" or at:
                is_placed = at and not any(item["class"] == "STAR" for item in items[:at])
                if name := next(filter(None, map(self._name, items[at - 1 : at] if at and is_placed else items)), None):
                    return name
        return min(_words(node.get("using_columns")) & self._masked, default=None)

    def _is_a_masked_source(self, node: Node) -> bool:
        if node.get("type") == "JOIN":
            return any(self._is_a_masked_source(node[side]) for side in ("left", "right"))
        return any(map(self._name, _items(node))) or self._gives_masked_values(node)

    def _is_harmless(self, node: Node) -> bool:
        if "null_order" in node and node["expression"]["class"] == "STAR":
            return True  # ORDER BY ALL reads what is selected.
        operands = [each["expression"] for each in node.get("arguments", ())] or node.get("children") or [{}]
        if node.get("class") is None or operands[0].get("class") != "COLUMN_REF" or node.get("filter"):
            return False
        if operands[0]["column_names"][-1] == RESCUED and node.get("function_name") in _TAKE_A_KEY:
            key = operands[-1].get("literal", {}).get("text", "")
            return key.removeprefix("$.").strip('"') in self._open_keys
        is_a_count = node.get("function_name") == "count" and not node.get("distinct") and node["class"] == "FUNCTION"
        is_a_null_test = node.get("type") in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL")
        return is_a_count or is_a_null_test or node.get("function_name") == "json_keys"


def _items(query: Node) -> list[Node]:
    return _items(query["children"][0]) if query.get("type") == "SET_OPERATION_NODE" else query.get("select_list", [])


def _compares_rows(node: Node) -> bool:
    if node.get("type") == "SET_OPERATION_NODE":
        return not (node.get("setop_all") and node["setop_type"].startswith("UNION"))
    is_distinct = any(each["type"] == "DISTINCT_MODIFIER" for each in node.get("modifiers", ()))
    return is_distinct or bool(node.get("group_expressions")) or node.get("aggregate_handling") == "FORCE_AGGREGATES"


def _words(tree: Any) -> set[str]:
    if isinstance(tree, dict | list):
        return {word for each in (tree.values() if isinstance(tree, dict) else tree) for word in _words(each)}
    return {tree.casefold()} if isinstance(tree, str) else set()
