"""A warning with a count, which adds up over the chunks of a file."""

from dataclasses import dataclass

from netcli.errors import counted


@dataclass(frozen=True)
class Tally:
    topic: str  # the words before the count; tallies that share them add up
    count: int = 0
    noun: str = ""  # none where the topic is the whole warning
    examples: str = ""  # the words after the count

    def __str__(self) -> str:
        if not self.noun:
            return self.topic
        return f"{self.topic} {counted(self.count, self.noun)}{self.examples}"
