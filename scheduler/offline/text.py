"""Makes users' text safe to print."""


def printable(text: str) -> str:
    """Escapes unprintable characters, which could forge a line or control the terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
