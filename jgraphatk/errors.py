"""The failures that a user can cure. The command line prints them as one line."""


class InputError(ValueError):
    """A setting, file or graph cannot be used. The message names the cause and the cure."""


class SettingError(InputError):
    """The settings do not fit the graph or each other, whatever the seed. A sweep tries no other seed."""


class BudgetError(InputError):
    """An attack asked for, or used, more than its budget or the graph allows."""


class DivergedError(InputError):
    """A loss or a score is not finite, so no metric of this trial can be trusted."""
