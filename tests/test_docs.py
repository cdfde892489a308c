import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.sql.functions import FUNCTIONS
from sluice.pipelines.cli.arguments import build_parser
from tests.feeds import ROOT, SLUICE, process

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    return [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("sluice ")]


def test_the_tour_in_the_readme_runs(tmp_path):
    for folder in ("conf", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    tour = [line for line in commands(PAGES[0]) if "console" not in line]
    environment = {**os.environ, "PATH": f"{Path(SLUICE).parent}:{os.environ['PATH']}"}
    out = process("bash", "-ec", "\n".join(tour), cwd=tmp_path, env=environment).out
    assert "237.50" in out and "310.00" in out


def test_every_command_in_the_docs_is_one_that_sluice_takes():
    lines = [line for page in PAGES for line in commands(page)]
    assert len(lines) > 30
    for line in lines:
        assert build_parser().parse_args(shlex.split(line.split(" > ")[0], comments=True)[1:]).handler


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in (re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings)


def test_the_reference_names_every_key_and_its_examples_are_valid():
    pages = [ROOT / "docs/contract.md", ROOT / "docs/alerts.md"]
    schema, text = Contract.model_json_schema(), "".join(page.read_text() for page in pages)
    keys = {key for section in (schema, *schema["$defs"].values()) for key in section.get("properties", ())}
    assert {key for key in keys if not re.search(rf"`{key}[`:]|\b{key}:", text)} == set()
    examples = {
        key: value for page in pages for block in blocks(page, "yaml") for key, value in yaml.safe_load(block).items()
    }
    assert Contract.model_validate({"feed": "f", **examples}).gold
    assert json.loads(*blocks(ROOT / "docs/deployment.md", "json"))["Statement"]


def test_the_manual_lists_the_functions_that_run_on_sail():
    section = (ROOT / "docs/sql.md").read_text().partition("| kind | functions |")[2].partition("\n\n")[0]
    listed = {name for line in section.splitlines()[2:] for name in line.split("|")[2].split()}
    by_syntax = {"when", "and", "or", "not", "in", "between", "struct", "explode", "explode_outer", "percentile_cont"}
    assert listed ^ {name for name in FUNCTIONS if name[0].isalpha()} == by_syntax
