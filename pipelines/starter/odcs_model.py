"""The parts of an Open Data Contract Standard v3 file that Sluice reads. Other keys are kept, to be reported."""

from pathlib import Path
from typing import Any, ClassVar

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from sluice.lakehouse.errors import SluiceError


class _TextLoader(yaml.SafeLoader):
    """Scalars other than null stay text: YAML alone reads NO as false and 007 as 7."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


class Part(BaseModel):
    model_config = ConfigDict(extra="allow", alias_generator=to_camel)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, given: Any) -> Any:
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given

    @property
    def unread(self) -> list[str]:
        return [key for key, value in (self.model_extra or {}).items() if value not in ("", "false", "-1", [], {})]


class Arguments(Part):
    valid_values: list[str | None] = []
    missing_values: list[str | None] = []
    pattern: str | None = None
    properties: list[str] = []


class Quality(Part):
    id: str | None = None
    name: str | None = None
    description: str | None = None
    type: str = "library"
    metric: str | None = None
    rule: str | None = None  # what v3.0 calls the metric
    arguments: Arguments = Field(default_factory=Arguments)
    valid_values: list[str | None] = []  # where v3.0 has them
    unit: str = "rows"
    severity: str = "error"
    must_be: str | None = None
    must_be_greater_than: str | None = None
    must_be_greater_or_equal_to: str | None = None
    must_be_less_than: str | None = None
    must_be_less_or_equal_to: str | None = None
    must_be_between: tuple[str, str] | None = None


class TypeOptions(Part):
    format: str | None = None
    pattern: str | None = None
    min_length: int | None = None
    max_length: int | None = None
    minimum: str | None = None
    maximum: str | None = None
    # A flag beside the bound in v3.0, and the bound itself from v3.1.
    exclusive_minimum: str | None = None
    exclusive_maximum: str | None = None
    timezone: bool | None = None
    default_timezone: str | None = None


class Property(Part):
    name: str = ""  # The items of an array have none.
    physical_name: str | None = None
    description: str = ""
    logical_type: str = ""
    physical_type: str = ""
    logical_type_options: TypeOptions = Field(default_factory=TypeOptions)
    required: bool = False
    unique: bool = False
    primary_key: bool = False
    primary_key_position: int = -1
    classification: str = ""
    quality: list[Quality] = []
    properties: list["Property"] = []
    items: "Property | None" = None

    @property
    def classifications(self) -> list[str]:
        """With those of all that is nested in it."""
        inner = [*self.properties, *filter(None, [self.items])]
        return [self.classification, *(each for part in inner for each in part.classifications)]

    @property
    def unread(self) -> list[str]:
        return [*super().unread, *(key for key in ("properties", "items") if getattr(self, key))]


class SchemaObject(Part):
    name: str
    physical_name: str | None = None
    logical_type: str = "object"
    physical_type: str = ""
    description: str = ""
    properties: list[Property] = []
    quality: list[Quality] = []


class DataContract(Part):
    api_version: str = ""
    kind: str = ""
    id: str = ""
    name: str = ""
    version: str = ""
    objects: list[SchemaObject] = Field(default=[], alias="schema")


def load_odcs(path: str) -> DataContract:
    try:
        given = yaml.load(Path(path).read_bytes(), _TextLoader)
    except OSError as error:
        raise SluiceError(f"Cannot read {path}: {error.strerror}. Give the path of an ODCS file.") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        raise SluiceError(f"{path}:{mark.line + 1 if mark else 1}: This is not valid YAML. Mend it there.") from None
    version = given.get("apiVersion") if isinstance(given, dict) else None
    if not isinstance(version, str) or not version.startswith("v3."):
        raise SluiceError(
            f"{path} is not an Open Data Contract Standard v3 file: it has no apiVersion such as v3.1.0. "
            "Convert it to v3, or give sample files without --from."
        )
    try:
        return DataContract.model_validate(given)
    except ValidationError as error:
        detail = error.errors()[0]
        raise SluiceError(f"{path}: {'.'.join(map(str, detail['loc']))}: {detail['msg']}. Mend it there.") from None
