"""How people, paths and users' own words appear in a report, which may be published."""

import re
from collections.abc import Iterable
from pathlib import PureWindowsPath

from prefdesk.domain import consensus
from prefdesk.domain.roster import name_key
from prefdesk.formats.write.pseudonyms import Pseudonyms
from prefdesk.runs.export.public_names import shown_name
from prefdesk.store.queries.judge_names import JudgeNames
from prefdesk.store.store import Store
from prefdesk.system.progress import CancelCheck

UNNAMED = "(unnamed)"
# A backslash alone starts none, since a reward's pattern may begin with one.
_ROOT = r"/|~[\w.-]*[\\/]|\.\.?[\\/]|[A-Za-z]:[\\/]|\\\\[\w.-]+\\"
_PATH = re.compile(rf"(?<![\w/\\.:])(?:{_ROOT})[^\s\\/,;\"']+(?:[\\/][^\s\\/,;\"']+)+")
_ADDRESS = re.compile(r"\bhttps?://[^\s,;\"']+")
_SECRETS = re.compile(r"(?<=://)[^/]*@|[?#].*")


def last_part(text: str) -> str:
    """Of a text that is one path, spaces and all. Any other stays as it is."""
    return shown_name(text) if re.fullmatch(f"(?:{_ROOT}).+", text) else text


class ReportNames:
    """Every text of a user's passes through here. Pseudonyms are those of this copy's exports."""

    def __init__(self, store: Store, check_cancelled: CancelCheck, *, is_named: bool) -> None:
        self.is_named = is_named
        self._roster = store.roster()
        self._spellings = JudgeNames(store)
        self._models = _model_judges(store)
        self._pseudonyms = None if is_named else Pseudonyms(store, check_cancelled, self._models)

    def judge(self, name: str | None) -> str:
        """A model keeps its name, which a reader needs."""
        if not name or name in (UNNAMED, consensus.JUDGE):
            return name or UNNAMED
        if name_key(name) in self._models:
            return self.source(name)
        if self._pseudonyms:
            return self._pseudonyms.judge(name)
        return self._roster.spelling(self._spellings.shown(name))

    def judges(self, names: Iterable[str]) -> str:
        """Sorted as they are shown, since the order of real names could give them away."""
        return ", ".join(sorted(set(map(self.judge, names))))

    def text(self, text: str) -> str:
        return self._pseudonyms.text(text) if self._pseudonyms else text

    def source(self, name: str) -> str:
        """A model, a file or a source of data. It may be a path, or an address with a key in it."""
        return self.text(_SECRETS.sub("", name) if _ADDRESS.match(name) else last_part(name))

    def setting(self, text: str) -> str:
        """Without the folders of any path or the address of any server, even beside real names."""
        text = _ADDRESS.sub("(withheld)", text)
        return self.text(_PATH.sub(lambda found: PureWindowsPath(found[0]).name, text))


def _model_judges(store: Store) -> set[str]:
    """The keys of the names that only ever judged as a model, and belong to nobody else."""
    rows = store.db.rows("SELECT DISTINCT judge, origin FROM all_judgements WHERE judge NOT NULL")
    others = [name for name, origin in rows if origin != "model"]
    return {name_key(name) for name, _ in rows} - set(map(name_key, others + store.past_members()))
