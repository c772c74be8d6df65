"""Text that came from a file or a model stays text, wherever it is shown."""


def printable(text: str) -> str:
    """One line, with control characters spelled out so that a terminal doesn't obey them."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
