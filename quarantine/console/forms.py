"""What a browser may send."""

from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.tables.lake import RowStatus
from sluice.quarantine.selection import Selection
from sluice.quarantine.table import parse_id

Trimmed = Annotated[str, StringConstraints(strip_whitespace=True)]
Day = Annotated[date | None, BeforeValidator(lambda given: given or None)]


def _an_id(text: str) -> str:
    if not parse_id(text):
        raise ValueError("not a quarantine id")
    return text


class Form(BaseModel):
    model_config = ConfigDict(frozen=True)


class Query(Form):
    @property
    def query(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)


class Filter(Query):
    reason: Trimmed = ""
    status: Literal["open", "redriven", "dismissed", "superseded", "all"] = "open"
    column: str = ""
    value: str = ""
    empty: bool = False
    file: str = ""
    day: Day = None
    where: Trimmed = ""

    @property
    def selection(self) -> Selection:
        status = None if self.status == "all" else RowStatus(self.status)
        cell = {"column": self.column or None, "value": self.value or ("" if self.empty else None)}
        return Selection(
            self.reason or None, self.where or None, status, None, None, **cell, file=self.file or None, day=self.day
        )


class TableFilter(Query):
    first: Day = None
    last: Day = None
    column: str = ""
    value: Trimmed = ""
    where: Trimmed = ""
    measure: str = ""  # for the chart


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
    seen: str = ""  # the digest of those when the steward looked
    cells: dict[str, dict[str, Trimmed]] = {}  # by id, then column: only those that were edited
    sets: list[Assignment] = []
    note: Trimmed = ""
    reveal: bool = False
    again: bool = False  # also for rows that came back from these very assignments


class Decision(Form):
    """About a file that is set aside."""

    action: Literal["waive", "withdraw", "adds", "replaces"]
    seen: int  # its last event when the steward looked
    note: Trimmed = ""


Parsed = TypeVar("Parsed", bound=Form)


def parsed(form: type[Parsed], given: Mapping[str, str] | bytes) -> Parsed:
    try:
        return form.model_validate_json(given) if isinstance(given, bytes) else form.model_validate(given)
    except ValidationError as error:
        # The error's own text would quote what was sent.
        first = error.errors()[0]
        raise SluiceError(f"The request's {(*first['loc'], 'body')[0]} is not valid: {first['msg']}.") from None
