"""What a column's name says of its part in a table."""

import re
from enum import IntEnum

_ID = "id|ids|key|no|nr|num|number|nummer|numero|code|uuid|guid|ref|name|nbr|#"
_ENTITY = re.compile(
    r"(?:.* )?(?:patient|subject|subj|participant|respondent|person|individual|household|hh|family|"
    r"customer|cust|client|user|account|member|employee|student|child|mother|donor|speaker|author|"
    r"writer|player|driver|borrower|policyholder|owner|visitor|guest|animal|device|machine|vehicle|"
    r"session|recording|lesion|specimen|pid|uid|mrn|patienten|proband|kunden?|haushalt|paciente|"
    rf"cliente|usuario|hogar|paziente|ménage)(?: ?(?:{_ID}))?"
)
_FAMILY_OF_THINGS = re.compile(r"\b(?:product|item|job|role|model|device|font|language) family\b")
_NUMBERED = re.compile(r"\b(?:id|key|uuid|guid)\b|^id|uid$")
_CATEGORY = re.compile(
    r"\b(?:zip|post(?:al|code)?|zipcode|plz|city|town|county|state|country|region|district|area|"
    r"neighbou?rhood|dep(?:t|artment)|store|shop|branch|brand|model|species|breed|genre|category|"
    r"type|class|role)\b"
)
_ITEM = re.compile(rf"(?:item|product|movie|film|song|track|book|sku|article)(?: ?(?:{_ID}))?")
_NO_EVENT = re.compile(
    r"birth|geburt|nacimiento|naissance|nascita|expir|\b(?:born|dob|built|founded)\b"
)
_EARLIER = re.compile(r"\b(?:prev|previous|last|prior|lag|lagged|past|old|baseline|before)\b")


class Naming(IntEnum):
    """How strongly a name says that its column names an entity."""

    CATEGORY = -1
    NONE = 0
    ID = 1
    ENTITY = 2

    @staticmethod
    def of(name: str) -> "Naming":
        if _FAMILY_OF_THINGS.search(words := _phrase(name)):
            return Naming.CATEGORY
        if words == "id" or _ENTITY.fullmatch(words):
            return Naming.ENTITY
        if _CATEGORY.search(words):
            return Naming.CATEGORY
        return Naming.ID if _NUMBERED.search(words) else Naming.NONE


def names_items(name: str) -> bool:
    """Whether it names what is bought or rated."""
    return bool(_ITEM.fullmatch(_phrase(name)))


def may_date_rows(name: str) -> bool:
    """Whether its dates may say when each row came about, as those of birth do not."""
    return not _NO_EVENT.search(_phrase(name))


def names_the_past(name: str) -> bool:
    """Whether it holds an earlier value, which is known in time however like the target it is."""
    return bool(_EARLIER.search(_phrase(name)))


def name_words(name: str) -> list[str]:
    """Return the words of `patientID`, `Patient id` or `patient_id`, in lower case."""
    return re.findall(r"[^\W\d_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _phrase(name: str) -> str:
    return " ".join(name_words(name))
