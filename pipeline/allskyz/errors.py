"""The one error that users see, and the base of every settings class."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic


class AllskyzError(Exception):
    """Input or settings that cannot give a right result. The message is one line and names the cause."""


class UnfinishedError(AllskyzError):
    """Some of a step's work failed. The rest is kept, and the same command again does only what is missing."""


@contextmanager
def blame(place: object) -> Iterator[None]:
    """Put the name of a file or a setting in front of any `AllskyzError` raised inside."""
    try:
        yield
    except AllskyzError as error:
        raise type(error)(f"{place}: {error}") from error.__cause__


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__


def from_run_file(path: str, info: pydantic.ValidationInfo) -> str:
    if "://" in path or info.context is None:
        return path
    return str(info.context / Path(path).expanduser())


# A path in a run file is relative to that file.
RunPath = Annotated[
    str,
    pydantic.Field(min_length=1),
    pydantic.BeforeValidator(lambda path: os.fspath(path) if isinstance(path, os.PathLike) else path),
    pydantic.AfterValidator(from_run_file),
]


class Settings(pydantic.BaseModel):
    """Immutable settings that refuse unknown names."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any], context: Any = None) -> Self:
        try:
            return cls.model_validate(values, context=context)
        except pydantic.ValidationError as error:
            raise AllskyzError("; ".join(_explain(problem) for problem in error.errors())) from None

    def changed(self) -> set[str]:
        """The names of those that differ from their defaults."""
        return {name for name, field in type(self).model_fields.items() if getattr(self, name) != field.default}

    @classmethod
    def from_toml(cls, path: Path) -> Self:
        """Read a TOML file. Validators get the file's folder as their context."""
        values = read_toml(path)
        with blame(path):
            return cls.parse(values, context=path.parent.resolve())


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise AllskyzError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise AllskyzError(f"{path}: not valid TOML: {one_line(error)}") from None


def _explain(problem: Mapping[str, Any]) -> str:
    name = ".".join(str(part + 1 if isinstance(part, int) else part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        return f"unknown setting '{name}'"
    if problem["type"] == "missing":
        return f"setting '{name}' is missing"
    message = problem["msg"].removeprefix("Value error, ")
    return f"setting '{name}': {message}" if name else message
