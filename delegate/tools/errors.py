"""An error of the tools alone."""


class SettingError(ValueError):
    """The fault is in how the tool was told to treat its inputs, so the next file would fare no better."""
