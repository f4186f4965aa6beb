"""What a column's name suggests. Its cells must then bear that out."""

from __future__ import annotations

import re
from collections.abc import Hashable
from enum import IntEnum

from superred_claims._tables.cells import fold

ATTRIBUTES = ("sex", "gender", "race", "ethnicity", "age")
"""Those by which patients are compared unasked."""

_PERSON = {"patient", "patients", "pat", "pt", "subject", "subj", "person", "participant", "member", "individual"}
_STAY = {"stay", "icustay", "unitstay", "encounter", "enc", "visit", "admission", "adm", "hadm", "episode", "spell"}
_STAY |= {"case", "record", "hospitalization", "hospitalisation", "occurrence", "encntr", "healthsystemstay"}
_PERSONS_NUMBER = {
    "mrn",
    "empi",
    "mpi",
    "pid",
    "uniquepid",
    "ptid",
    "usubjid",
    "subjid",
    "seqn",
    "eid",
    "nhs",
    "chi",
    "ssn",
    "patno",
    "ptnum",
    "randid",
    "enrolid",
    "desynpuf",
    "dupersid",
    "lopnr",
}
_PERSON_BY_AN_ID = {"bene", "beneficiary", "client", "resident", "child", "mother", "baby", "infant", "enterprise"}
"""Alone, these are flags."""
_STAYS_NUMBER = {"csn", "fin"}
_ID = {"id", "identifier", "uid", "uuid", "guid", "key", "nbr", "no", "nr", "num", "number", "code", "hash"}
_ID |= {"ref", "token", "pseudonym", "sid", "sk", "icn", "idx"}
_OF_AN_ID = {"unique", "hashed", "anon", "anonymous", "pseudo", "deid", "study", "master", "hospital", "icu", "unit"}
_OF_AN_ID |= {"durable", "encrypted", "masked", "primary", "deiden", "deidentified", "research", "x"}
_PERSONAL = {"name", "surname", "forename", "firstname", "lastname", "fullname", "initials", "dob", "birthdate"}
_PERSONAL |= {"address", "phone", "telephone", "email", "postcode"}
_OF_A_PERSON = {"first", "last", "full", "given", "family", "home", "street", "mobile"}

_SYNONYMS = {"male": "sex", "female": "sex", "ethnic": "ethnicity", "hispanic": "ethnicity", "racial": "race"}
_NHANES = {"riagendr": "gender", "ridageyr": "age", "ridreth1": "ethnicity", "ridreth3": "race"}
_SYNONYMS |= _NHANES | {"gndr": "gender", "raceeth": "race", "racen": "race", "sexn": "sex"}
_AGE_RUN_TOGETHER = re.compile(r"(admission|admit|patient)?age(group|grp|gr\d|cat|band|years?|yrs?|atadmission)?")
_OF_AN_ATTRIBUTE = {"is", "at", "in", "on", "of", "birth", "assigned", "admin", "administrative", "biological", "legal"}
_OF_AN_ATTRIBUTE |= {"self", "reported", "code", "cd", "c", "id", "name", "desc", "concept", "source", "value", "demo"}
_OF_AN_ATTRIBUTE |= {"group", "grp", "band", "range", "cat", "category", "years", "year", "yrs", "yr", "y", "anchor"}
_OF_AN_ATTRIBUTE |= {"admit", "baseline", "index", "entry", "enrolment", "enrollment", "diagnosis", "origin"}
_NO_AGE_OF_THE_PATIENT = {"death", "died", "event", "onset", "outcome", "end", "last", "final", "censor", "x", "sq"}
_NO_AGE_OF_THE_PATIENT |= {"squared", "log", "z", "scaled", "score", "points", "hours", "minutes", "missing"}

_SITE = re.compile(r"(site|hospital|cent(re|er)|facility|institution|(care)?unit)(id|type|code|name)?")
_REDCAPS_SITE = ["redcap", "data", "access", "group"]
_OF_A_SITE = _ID | {"name", "type", "care", "icu", "first", "study", "admitting", "admission", "treating", "medical"}

_TIME = {"t", "t0", "ts", "dt", "dts", "dtm", "dttm", "day", "days", "hour", "hours", "when", "dod", "zero"}
_TIME |= {"hrs", "minutes", "mins", "iculos"}
_IN_A_TIME = re.compile(r"time|date|onset|stamp|offset|scored|recorded")
_A_TIME_RUN_TOGETHER = re.compile(r"(date|chart|admit|disch|death|event|fu|start|end|in|out)time|timestamp|offset$")
_START = re.compile(
    r"(scor(e|ed|ing)|predict(ed|ion)|admi(t|tted|ssion)|arriv(al|ed)|visit|encounter|chart|index)?"
    r"(date|time|datetime|timestamp|dt|dttm|ts|at|on)?"
)
_EVENT = {"event", "outcome", "onset", "death", "deathtime", "died", "dod", "expired"}

_RUN_TOGETHER = re.compile(r"^(patient|person|subject)(?=\w{2})|(?<=\w{2})(id|identifier|number)$")


class IdOf(IntEnum):
    """What a column's name says that it identifies. A higher one says more surely that it is the patient."""

    MAYBE_A_STAY = 1
    """As `stay` and `visit`, which may as well be a length or a count."""
    SOMETHING = 2
    A_STAY = 3
    A_PERSON = 4


def words(name: Hashable) -> list[str]:
    """Those of `PatientID`, `patient id` or scikit-learn's `remainder__patient_id`, in lower case."""
    own = re.split(r"(?<!_)__(?!_)", str(name))[-1]  # three make REDCap's `race___1`
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", own)
    return re.findall(r"[^\W_]+", fold(spaced))


def id_of(name: Hashable) -> IdOf | None:
    found = set()
    for word in words(name):
        is_known = word in _PERSON | _ID | _PERSONS_NUMBER
        found |= {word} if is_known else set(_RUN_TOGETHER.sub(r" \g<0> ", word).split())
    if {"medical", "record"} <= found:
        found = found - {"medical", "record"} | {"mrn"}
    if found & _ID and found & _PERSON_BY_AN_ID:
        found = found - _PERSON_BY_AN_ID | {"person"}
    if found == {"person", "source", "value"}:  # OMOP's
        return IdOf.A_PERSON
    subject = found - _ID - _OF_AN_ID
    if not found or not subject <= _PERSON | _STAY | _PERSONS_NUMBER | _STAYS_NUMBER:
        return None
    if subject & (_STAY | _STAYS_NUMBER):
        is_surely_an_id = found & (_STAYS_NUMBER | _ID - {"no", "nr", "num", "number", "code", "idx"})
        return IdOf.A_STAY if is_surely_an_id else IdOf.MAYBE_A_STAY
    if subject:
        return IdOf.A_PERSON
    is_a_site = found & {"hospital", "icu", "unit"}
    return IdOf.SOMETHING if found & {"id", "identifier", "uid", "uuid"} and not is_a_site else None


def may_be_an_id(name: Hashable) -> bool:
    """Of anything, such as an order or a sample."""
    found = words(name)
    return bool({*found[:1], *found[-1:]} & {"id", "nbr", "uuid", "guid", "accession", "unnamed", "index"})


def is_personal(name: Hashable) -> bool:
    """As a name, an address or a date of birth is."""
    found = set(words(name)) - _PERSON - _OF_A_PERSON - {"of", "number"}
    return bool(found) and (found <= _PERSONAL or found in ({"date", "birth"}, {"datetime", "birth"}))


def attribute_of(name: Hashable) -> str | None:
    """The one of `ATTRIBUTES` that a column may be about."""
    found = ["age" if _AGE_RUN_TOGETHER.fullmatch(word) else _SYNONYMS.get(word, word) for word in words(name)]
    attribute = next((word for word in found if word in ATTRIBUTES), None)
    if "age" in found and (attribute != "age" or "sex" in found or _NO_AGE_OF_THE_PATIENT.intersection(found)):
        return None
    return attribute


def is_only_an_attribute(name: Hashable) -> bool:
    """As `patient_sex` and `age_years` are. `sex_male`, `race_white` and `donor_age` say more."""
    found = [word for word in words(name) if word not in _OF_AN_ATTRIBUTE | _PERSON | _STAY]
    return found == ["race", "ethnicity"] or (len(found) == 1 and attribute_of(found[0]) is not None)


def names_a_site(name: Hashable) -> bool:
    """As `site`, `hospital_id` and `first_careunit` do. `hospital_los` says something else."""
    found = [word for word in words(name) if word not in _OF_A_SITE]
    return found == _REDCAPS_SITE or (bool(found) and all(map(_SITE.fullmatch, found)))


def names_a_time(name: Hashable) -> bool:
    """By a whole word, which `protime` and `sedated` lack."""
    found = words(name)
    is_a_word = any(word in _TIME or _IN_A_TIME.fullmatch(word) for word in found)
    return is_a_word or found[-1:] in (["at"], ["on"]) or bool(_A_TIME_RUN_TOGETHER.search("".join(found)))


def names_the_start(name: Hashable) -> bool:
    """The date of the score or of the admission. Another, such as that of the last visit, may follow the outcome."""
    return bool(words(name) and _START.fullmatch("".join(words(name))))


def speaks_of_time(name: Hashable) -> bool:
    found = words(name)
    return found[-1:] in (["at"], ["on"]) or bool(_TIME.intersection(found) or _IN_A_TIME.search("".join(found)))


def speaks_of_the_event(name: Hashable, label: Hashable) -> bool:
    stems = {word for word in words(label) if len(word) > 2 and word not in ("hospital", "flag", "label")}
    return any(word in _EVENT or word.startswith(tuple(stems)) for word in words(name))
