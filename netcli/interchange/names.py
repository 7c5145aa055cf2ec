"""Maps netcli's weight names to those in another file."""

import re
from collections.abc import Mapping

NUMBER = "$n"
_SHIFTED = re.compile(r"\$n(?: ?([-+]) ?([0-9]{1,9}))?")


class NameMap:
    """Renaming rules, whose keys match consecutive dotted parts of a name. `$n` matches a number.

    A name is scanned once from the left, so no rule applies to another's output.
    """

    def __init__(self, rules: Mapping[str, str]) -> None:
        self._rules = rules
        # Where several start at one part, the longest wins, and then the one with no `$n`.
        keys = sorted(rules, key=lambda key: (-key.count("."), NUMBER in key))
        self._patterns = {
            key: re.compile(re.escape(f"{key}.").replace(re.escape(NUMBER), "([0-9]{1,9})"))
            for key in keys
        }
        self.unused = dict.fromkeys(rules)

    def __call__(self, name: str) -> str:
        rest, parts = f"{name}.", []
        while rest:
            part, rest = self._first_part(rest)
            parts.append(part)
        return ".".join(filter(None, parts))

    def _first_part(self, name: str) -> tuple[str, str]:
        for key, pattern in self._patterns.items():
            if found := pattern.match(name):
                self.unused.pop(key, None)
                return _substitute_number(self._rules[key], *found.groups()), name[found.end() :]
        part, _, rest = name.partition(".")
        return part, rest


def _substitute_number(text: str, number: str = "0") -> str:
    return _SHIFTED.sub(lambda use: str(int(number) + int("".join(use.groups("0")))), text)
