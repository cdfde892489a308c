import pytest

from tests.feeds import SHARED, Feed


@pytest.fixture
def quarter(tmp_path, request):
    """A feed with periods and the arguments of its run: real green trips where they are at hand, else made-up ones."""
    if not SHARED.is_dir():
        taxi = request.getfixturevalue("taxi")
        return taxi, "2024Q1", taxi.months
    return Feed(tmp_path, SHARED / "contracts/green.yaml"), "2023Q1", sorted((SHARED / "data/green").iterdir())
