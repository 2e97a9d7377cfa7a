"""The failures that a user can cure. The command line prints them as one line."""

import functools
import logging
import numbers


class InputError(ValueError):
    """A setting, file or graph cannot be used. The message names the cause and the cure."""


class SettingError(InputError):
    """The settings do not fit the graph or each other, whatever the seed. A sweep tries no other seed."""


class BudgetError(InputError):
    """An attack asked for, or used, more than its budget or the graph allows."""


class DivergedError(InputError):
    """A loss or a score is not finite, so no metric of this trial can be trusted."""


@functools.cache
def warn_once(message: str) -> None:
    """Logs a warning that every trial of a sweep would otherwise repeat."""
    logging.getLogger("jgraphatk").warning(message)


def check_counts(least: int, **counts: int | None) -> None:
    """Raises `SettingError` unless each count that is given is a whole number of at least `least`."""
    for name, count in counts.items():
        if count is not None and not (isinstance(count, numbers.Integral) and count >= least):
            raise SettingError(f"`{name}` must be a whole number of at least {least}, not {count!r}")
