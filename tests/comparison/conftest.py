import pytest

from tests.comparison.engines import Engines


@pytest.fixture(scope="module")
def engines(tmp_path_factory):
    both = Engines(tmp_path_factory.mktemp("compared"))
    yield both
    both.sail.close()
