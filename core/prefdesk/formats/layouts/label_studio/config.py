"""What only a project's labelling config knows, if it was saved as XML beside the export."""

from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from prefdesk.store.file_names import listed

_LARGEST = 1_000_000  # bytes


@dataclass
class Config:
    keys: dict[str, str] = field(default_factory=dict)  # the field of `data` that each tag shows
    sides: dict[str, list[str]] = field(default_factory=dict)  # each Pairwise tag's, left first


def read_config(folder: Path) -> Config:
    config = Config()
    for path in listed(folder, "*.xml"):
        try:
            if not path.is_file() or path.stat().st_size > _LARGEST:
                continue
            view = ElementTree.parse(path).getroot()
        except (ElementTree.ParseError, OSError, ValueError, LookupError):
            continue  # some other file
        for tag in view.iter() if view.tag == "View" else ():
            name, value = tag.get("name", ""), tag.get("value", "")
            if value.startswith("$"):
                config.keys.setdefault(name, value[1:])
            if tag.tag == "Pairwise":
                config.sides.setdefault(name, [n.strip() for n in tag.get("toName", "").split(",")])
    return config
