"""Sluice as a new user gets it: from a wheel, from a git URL, or through the README's first command."""

import http.cookiejar
import os
import re
import shutil
import subprocess
import sys
import urllib.request

import pytest

from tests.feeds import ROOT, process

pytestmark = pytest.mark.services
ELSEWHERE = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "PYTHONPATH")}

# A user's project, with the names that medallion projects have.
PROJECT = {
    "conf/__init__.py": "COLUMN = 'rows'",
    "gold.py": "import conf\ndef by_day(silver, lookups): return silver.selectExpr(f'count(*) as {conf.COLUMN}')",
    "own.yaml": "feed: own\nsource: payments.csv\ncolumns: {amount: string}\ngold: {by_day: {function: 'gold:by_day'}}",
    "pipelines/__init__.py": "",
    "pipelines/nightly.py": "import sluice\nprint(sluice.run('own.yaml').counts.input)",
}


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "repository"
    shutil.copytree(ROOT, folder, symlinks=True, ignore=shutil.ignore_patterns(".*", "__pycache__", "lake", "dist"))
    for command in ("init -q", "add -A", "-c user.name=test -c user.email=test@example.com commit -qm test"):
        process("git", *command.split(), cwd=folder)
    return folder


def test_the_first_command_of_the_readme(repository):
    command = re.search(r"```sh\n([^#\n]*)", (ROOT / "README.md").read_text())[1]
    assert "left gold unchanged" in process(*command.split(), cwd=repository, env=ELSEWHERE).out
    assert not process("git", "diff", cwd=repository).out


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_works_outside_the_checkout(tmp_path, repository, source):
    home, programs = tmp_path / "home", tmp_path / "venv/bin"
    address = f"git+{repository.as_uri()}"
    if source == "wheel":
        process("uv", "build", "--out-dir", tmp_path, repository)  # The wheel is built from the sdist.
        address = next(tmp_path.glob("*.whl")).as_uri()
    process("uv", "venv", "--python", sys.executable, programs.parent)
    process("uv", "pip", "install", "--python", programs / "python", f"sluice[console] @ {address}")
    shutil.copytree(repository / "examples", home)
    shutil.rmtree(repository)
    for name, text in PROJECT.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(text)
    options = {"cwd": home, "env": {**ELSEWHERE, "PATH": f"{programs}:{os.environ['PATH']}", "PYTHONPATH": "."}}

    def shell(line):
        return process("bash", "-c", line, **options)

    assert "left gold unchanged" in shell("sluice demo").out
    shell("sluice init payments.csv && sluice init --example taxi")
    job = '--properties-file "$(sluice path spark.properties)" "$(sluice path run_job.py)"'
    assert shell("sluice run payments.yaml").counts[0] == 7
    assert shell("python -m pipelines.nightly").out == "7\n"
    for start in ["sluice run --lake command", *[f"spark-submit {job} --lake submitted"] * (source == "wheel")]:
        assert shell(f"{start} own.yaml").summary["read_back"]["by_day"]["rows"] == 1

    command = [programs / "sluice", "console", "payments.yaml", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options) as console:
        try:
            url = next(found for line in console.stdout if (found := re.search(r"(http://[\d.:]+)\S*", line)))
            cookies = urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
            browser = urllib.request.build_opener(cookies, urllib.request.ProxyHandler({}))
            browser.open(url[0]).close()
            assert b"ERROR" in browser.open(f"{url[1]}/quarantine").read()
            assert browser.open(f"{url[1]}/static/console.css").status == 200
        finally:
            console.terminate()
