"""What a browser may send."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.tables.lake import RowStatus
from sluice.quarantine.queries import Selection
from sluice.quarantine.table import parse_id

Trimmed = Annotated[str, StringConstraints(strip_whitespace=True)]


def _an_id(text: str) -> str:
    if not parse_id(text):
        raise ValueError("not a quarantine id")
    return text


class Form(BaseModel):
    model_config = ConfigDict(frozen=True)


class Filter(Form):
    reason: Trimmed = ""
    status: Literal["open", "redriven", "dismissed", "superseded", "all"] = "open"
    where: Trimmed = ""

    @property
    def selection(self) -> Selection:
        status = None if self.status == "all" else RowStatus(self.status)
        return Selection(self.reason or None, self.where or None, status)

    @property
    def query(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)


class Paging(Form):
    page: int = Field(default=1, ge=1)
    size: int = Field(default=50, ge=1, le=500)
    total: int = 0

    def over(self, total: int) -> Self:
        """A page past the end is the last one: its rows may just have been closed."""
        counted = self.model_copy(update={"total": total})
        return counted.model_copy(update={"page": min(self.page, counted.pages)})

    @property
    def pages(self) -> int:
        return max(1, -(-self.total // self.size))

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.size


class Assignment(Form):
    column: str
    sql: Trimmed


class Order(Form):
    """Which rows a steward chose, and what is to change in them."""

    # The ticked rows, or else all that the filter matches.
    ids: list[Annotated[str, AfterValidator(_an_id)]] = []
    filter: Filter | None = None
    matching: int = 0  # how many that was when the steward looked
    cells: dict[str, dict[str, Trimmed]] = {}  # by id, then column: only those that were edited
    sets: list[Assignment] = []
    note: Trimmed = ""
    reveal: bool = False


Parsed = TypeVar("Parsed", bound=Form)


def parsed(form: type[Parsed], given: Mapping[str, str] | bytes) -> Parsed:
    try:
        return form.model_validate_json(given) if isinstance(given, bytes) else form.model_validate(given)
    except ValidationError as error:
        # The error's own text would quote what was sent.
        first = error.errors()[0]
        raise SluiceError(f"The request's {(*first['loc'], 'body')[0]} is not valid: {first['msg']}.") from None
