"""The words of a column's name, which tell what its cells alone cannot."""

import re


def name_words(name: str) -> str:
    """Return a name as lower-case words: `OrderDate` and `order_date` are both `order date`."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+", parted)).lower()
