"""What all groups of settings share: they are typed and frozen, and refuse unknown names."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from .errors import SettingsError


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        refuse_unknown("setting", values, cls.model_fields)
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            problem = error.errors()[0]
            if problem["loc"] == ("lists",) and "ctx" in problem:  # it names the list, and shows no ids
                raise problem["ctx"]["error"] from None
            reason = problem["msg"].removeprefix("Value error, ")
            subject = (
                f"The setting {problem['loc'][0]}={problem['input']!r}" if problem["loc"] else "A setting"
            )
            raise SettingsError(f"{subject} is not allowed: {reason}.") from None


def refuse_unknown(what: str, names: Iterable[str], known: Iterable[str]) -> None:
    choices = sorted(known)
    for name in names:
        if name not in choices:
            hint = "".join(
                f" Did you mean {match!r}?" for match in get_close_matches(str(name), choices, n=1)
            )
            offer = f"Choose from: {', '.join(choices)}." if choices else "There is none."
            raise SettingsError(f"Unknown {what} {name!r}.{hint} {offer}")
