"""Public data sets whose columns do not say what they mean, each with its makers' mapping."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from prefdesk.domain.content import Json
from prefdesk.errors import BadInput
from prefdesk.formats.read.containers.table import decoded
from prefdesk.formats.read.fields import plain_name
from prefdesk.formats.read.guessing.sample import ColumnSample
from prefdesk.formats.read.layouts.answered import as_items
from prefdesk.formats.read.mapping import votes
from prefdesk.formats.read.mapping.column_map import ColumnMap
from prefdesk.formats.read.mapping.columns import find_columns
from prefdesk.formats.read.names import names_a_model

_STEERLM_TURN = re.compile(r"\n?<extra_id_1>(User|Assistant)\n")


def _unchanged(row: Json) -> Json:
    return row


@dataclass(frozen=True)
class PublicSet:
    """A data set that is known by its columns."""

    title: str
    fields: str  # FIELD=COLUMN, for the columns that a file of it has
    optional: str = ""  # likewise, for those that it may have
    marks: str = ""  # further columns that tell it from other files
    values: str = ""  # VALUE=MEANING
    origin: str = "person"
    prepare: Callable[[Json], Json] = _unchanged  # of each row, before it is mapped
    fits: Callable[[ColumnSample], bool] = lambda _: True

    def mapping(self, sample: Sequence[Json]) -> ColumnMap:
        rows = list(map(self.prepare, sample))
        columns: dict[str, tuple[str, ...]] = {}
        for field, name in _pairs(f"{self.optional} {self.fields}"):
            if find_columns(name, rows):
                columns[field] = (*columns.get(field, ()), name)
        first = {field: columns[field] for field, _ in _pairs(self.fields)}
        return ColumnMap(first | columns | {"origin": (self.origin,)}, dict(_pairs(self.values)))

    def matches(self, sample: Sequence[Json], top: set[str]) -> bool:
        wanted = [name for _, name in _pairs(self.fields)] + self.marks.split()
        if not all(plain_name(name).partition(".")[0] in top for name in wanted):
            return False
        rows = list(map(self.prepare, sample))
        return all(find_columns(name, rows) for name in wanted) and self.fits(ColumnSample(rows))


def public_set(sample: Sequence[Json]) -> PublicSet | None:
    top = {plain_name(key) for row in sample for key in row}
    return next((each for each in _SETS if each.matches(sample, top)), None)


def _pairs(text: str) -> list[tuple[str, str]]:
    return [(left, right) for left, _, right in (each.partition("=") for each in text.split())]


def _with_turns(row: Json) -> Json:
    """HelpSteer2 writes a conversation as one text, with a marker before each later turn."""
    prompt = row.get("prompt")
    if not isinstance(prompt, str) or not _STEERLM_TURN.search(prompt):
        return row
    segments = ["User", *_STEERLM_TURN.split(prompt)]
    turns = zip(segments[::2], segments[1::2], strict=True)
    return row | {
        "prompt": [{"role": who.lower(), "content": content} for who, content in turns if content]
    }


def _with_post(row: Json) -> Json:
    """What was summarised is a `post` in some rows and an `article` in others."""
    info = decoded(row["info"]) if isinstance(row.get("info"), str) else row.get("info")
    if not isinstance(info, dict) or info.get("post") or not info.get("article"):
        return row
    return row | {"info": info | {"post": info["article"]}}


def _only_labelled(row: Json) -> Json:
    """Pick-a-Pic fills in `label_0` even for a pair that nobody judged."""
    is_unlabelled = votes.plain_verdict(votes.spelt(row.get("has_label"))) == "bad"
    return row | {"label_0": None} if is_unlabelled else row


def _rounded(row: Json) -> Json:
    """AlpacaEval's preference runs from 1, for the first output, to 2. A draw is 1.5 or 0."""
    try:
        weight = votes.as_number(row.get("preference"))
    except BadInput:
        return row
    if weight is None or weight == 1.5 or not 1 < weight < 2:
        return row
    return row | {"preference": round(weight), "weighted_preference": weight}


def _is_by_alpaca_eval(sample: ColumnSample) -> bool:
    """People's votes may be kept in the same columns."""
    judges = sample.words("annotator")
    return bool(judges) and all("alpaca_eval" in name or names_a_model(name) for name in judges)


def _within(column: str, words: str) -> Callable[[ColumnSample], bool]:
    return lambda sample: sample.words(column) <= set(words.split())


def _has_lists(column: str) -> Callable[[ColumnSample], bool]:
    return lambda sample: any(len(as_items(value)) > 1 for value in sample.values(column))


_SEVEN_LEVELS = "-3=a_much -2=a -1=a 0=tie 1=b 2=b 3=b_much"
_PICK_A_PIC = "model=model_0 model=model_1 by=user_id at=created_at"
_SETS = (
    PublicSet(
        "HelpSteer3",
        "prompt=context a=response1 b=response2 choice=overall_preference",
        values=_SEVEN_LEVELS,
        # Another team's file may have these plain names, and count 1 and 2.
        fits=lambda sample: (
            "individual_preference" in sample.top
            or bool(sample.words("overall_preference") & {"-3", "-2"})
        ),
    ),
    PublicSet(
        "HelpSteer2 preferences",
        "prompt=prompt a=response_1 b=response_2 choice=preference_strength",
        "note=preference_elaboration",
        marks="preference_statement",
        values=_SEVEN_LEVELS,
        prepare=_with_turns,
    ),
    # More complexity or verbosity is not better, so those two stay metadata.
    PublicSet(
        "HelpSteer",
        "prompt=prompt reply=response score=helpfulness "
        "grade=helpfulness grade=correctness grade=coherence",
        marks="complexity verbosity",
        prepare=_with_turns,
        fits=_within("helpfulness", "0 1 2 3 4"),
    ),
    PublicSet(
        "AlpacaEval",
        "prompt=instruction a=output_1 b=output_2 choice=preference",
        "model=generator_1 model=generator_2 by=annotator",
        marks="annotator generator_1 generator_2",
        values="1=a 2=b 1.5=tie 0=tie -1=none",
        origin="model",
        prepare=_rounded,
        fits=_is_by_alpaca_eval,
    ),
    PublicSet("SHP", "prompt=history a=human_ref_A b=human_ref_B choice=labels", values="1=a 0=b"),
    PublicSet("Stack Exchange pairs", "prompt=question chosen=response_j rejected=response_k"),
    PublicSet(
        "WebGPT comparisons",
        "prompt=question.full_text a=answer_0 b=answer_1 score=score_0 score=score_1",
    ),
    PublicSet(
        "summarize_from_feedback",
        "prompt=info.post reply=summaries.text choice=choice",
        "prompt=info.title model=summaries.policy by=worker",
        values="0=a 1=b",
        prepare=_with_post,
        fits=_within("choice", "0 1"),
    ),
    PublicSet(
        "summarize_from_feedback",
        "prompt=info.post reply=summary.text grade=summary.axes.overall",
        "prompt=info.title model=summary.policy by=worker grade=summary.axes.accuracy "
        "grade=summary.axes.coverage grade=summary.axes.coherence",
        prepare=_with_post,
    ),
    PublicSet(
        "Nectar",
        "prompt=prompt reply=answers.answer rank=answers.rank",
        "model=answers.model",
        marks="good_natured",
        origin="model",
    ),
    PublicSet(
        "VLFeedback",
        "prompt=prompt prompt_image=image reply=completions.response "
        "grade=completions.annotations.Helpfulness.Rating",
        "model=completions.model grade=completions.annotations.Visual_Faithfulness.Rating "
        "grade=completions.annotations.Ethical_Considerations.Rating",
        origin="model",
    ),
    *(
        PublicSet(
            "Pick-a-Pic",
            f"prompt=caption {images} choice=label_0",
            _PICK_A_PIC,
            marks="label_1",
            values="1=a 0=b 0.5=tie",
            prepare=_only_labelled,
        )
        for images in ("a=jpg_0 b=jpg_1", "a=image_0_url b=image_1_url")
    ),
    PublicSet(
        "Step-DPO",
        "prompt=prompt prompt=initial_reason_steps chosen=chosen rejected=rejected",
        origin="unknown",
    ),
    PublicSet(
        "HPD v3",
        "prompt=prompt chosen=path1 rejected=path2",
        "model=model1 model=model2",
        marks="choice_dist",
    ),
    *(
        PublicSet(
            "HPD v2",
            f"prompt=prompt reply={images} score=human_preference",
            "by=user_hash",
            fits=_has_lists("human_preference"),
        )
        for images in ("file_path", "image_path", "image")
    ),
    PublicSet(
        "HPD v1",
        "prompt=prompt reply=file_path choice=human_preference",
        "by=user_hash",
        marks="contain_name",
        values="0=a 1=b 2=c 3=d",
    ),
)
