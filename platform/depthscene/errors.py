"""The errors that a user can mend."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A mistake in the input. The message names the file or setting, the cause and the mend."""


class RunError(Exception):
    """Work that began on sound input and could not finish, for a reason that the message gives."""


def suggestion(unknown: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to a mistyped one."""
    nearest = difflib.get_close_matches(unknown, list(known), n=1, cutoff=0)
    return f"Did you mean {nearest[0]!r}?" if nearest else ""


def missing_extra(feature: str, extra: str) -> UserError:
    return UserError(
        f"{feature} needs the {extra!r} extra. "
        f"In depthscene's folder, run: pip install '.[{extra}]'"
    )
