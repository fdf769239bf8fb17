"""A class's students, and the key to the numbers that each was given."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from symgen.files import decoded
from symgen.runtime.errors import SymgenError, require

KEY_FORMAT = 1
MAX_STUDENTS = 2000


@dataclass(frozen=True)
class Student:
    id: str
    name: str = ""
    identities: Mapping[str, str] = field(default_factory=dict)
    """By the roster's headings: whatever an export may know the student by."""

    def __str__(self) -> str:
        return f"{self.name} ({self.id})" if self.name not in ("", self.id) else self.id

    def seed(self, seed: int) -> int:
        """It does not depend on the rest of the roster, so a latecomer changes no one's numbers."""
        id = self.id.casefold() if "@" in self.id else self.id
        return int.from_bytes(hashlib.sha256(f"{seed} {id}".encode()).digest()[:8])


Roster = Mapping[str, str] | Iterable[str | Student]
"""Ids, or names by id."""


def students_of(roster: Roster) -> list[Student]:
    require(not isinstance(roster, str | Path), "Give the roster as a list of ids, or as a dict of names by id.")
    if isinstance(roster, Mapping):
        roster = [Student(str(id), str(name)) for id, name in roster.items()]
    students = [own if isinstance(own, Student) else Student(str(own)) for own in roster]
    require(0 < len(students) <= MAX_STUDENTS, f"A roster has from 1 to {MAX_STUDENTS:,} students.")
    require(len({own.id for own in students}) == len(students), "The roster has an id twice. Keep one.")
    return students


def require_same_numbers(students: Sequence[Student], key: Path) -> None:
    """A key that is there already may be that of sheets which have been handed out."""
    try:
        earlier = ClassKey.read(key).students
    except (OSError, SymgenError):
        return
    owners = {pair: own for own in earlier for pair in own.identities.items()}
    for student, pair in ((own, pair) for own in students for pair in own.identities.items() if pair in owners):
        if (old := owners[pair]).seed(0) != student.seed(0):
            raise SymgenError(
                f"In {key}, {old.id!r} is the id of the student who is now {student.id!r}, so their numbers would "
                "change. Give everyone an id, or name the same column with --student COLUMN. To start afresh, "
                "delete that key."
            )


def file_stems(ids: Iterable[str], reserved: Iterable[str] = ()) -> list[str]:
    """Safe on every file system, and different even where case is ignored."""
    taken, stems = {*reserved}, []
    for id in ids:
        stem = re.sub(r"[^\w@.+-]+", "_", id).strip(".-")[:50]
        if not stem or stem.casefold() in taken or re.match(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)", stem):
            stem = f"{hashlib.sha256(id.encode()).hexdigest()[:6]}-{stem}"
        taken.add(stem.casefold())
        stems.append(stem)
    return stems


@dataclass(frozen=True)
class Value:
    """The right answer to a numerical exercise, for one student."""

    entries: Sequence[float]
    """A matrix goes row by row."""
    slips: Mapping[str, Sequence[float]]
    """What each mistake would give."""


@dataclass(frozen=True)
class ClassKey:
    formula: str
    """The model's, so that the key is not used with another."""
    names: Mapping[str, str]
    """The notation of the sheets."""
    questions: Mapping[str, str]
    """By the exercise's number. A numerical exercise has the question whose result it works out."""
    students: Sequence[Student]
    values: Mapping[str, Mapping[str, Value]]
    """By the exercise's number, and by the student's id."""

    def encoded(self) -> bytes:
        return json.dumps({"symgen_key": KEY_FORMAT, **asdict(self)}, indent=1).encode()

    @classmethod
    def read(cls, path: Path) -> "ClassKey":
        try:
            found: dict[str, Any] = json.loads(decoded(path.read_bytes()))
            if (version := found["symgen_key"]) == KEY_FORMAT:
                students = [Student(**own) for own in found["students"]]
                values = {n: {id: Value(**own) for id, own in each.items()} for n, each in found["values"].items()}
                return cls(found["formula"], found["names"], found["questions"], students, values)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise SymgenError(f"{path} is not a key. Give the file that 'symgen worksheet --roster' wrote.") from error
        raise SymgenError(f"{path} is a key of format {version}, which a later symgen wrote. Upgrade symgen.")
