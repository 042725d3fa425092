"""Argilla's records as tasks and judgements."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.formats.read.containers.table import is_chat
from prefdesk.formats.read.fields import as_list, as_object, is_number, plain_name
from prefdesk.formats.read.layouts import lines
from prefdesk.formats.read.layouts.annotation import argilla_forms as forms
from prefdesk.formats.read.layouts.annotation import item as items
from prefdesk.formats.read.layouts.annotation.answers import FormAnswers
from prefdesk.formats.read.layouts.annotation.argilla_drafts import submitted_answers
from prefdesk.formats.read.layouts.annotation.argilla_forms import ArgillaAnswer, ArgillaRecord
from prefdesk.formats.read.layouts.annotation.argilla_settings import ArgillaSettings, read_settings
from prefdesk.formats.read.layouts.annotation.label_words import is_comparing
from prefdesk.formats.read.layouts.annotation.question import FormQuestion, ask, within
from prefdesk.formats.read.layouts.context import Layout, LayoutContext
from prefdesk.formats.read.mapping import votes
from prefdesk.formats.read.mapping.column_map import PROMPT_FILES
from prefdesk.formats.read.names import LONE_REPLY
from prefdesk.system.wording import as_typed

_AS_LISTED = (
    "These rankings have no ranks, and were written by a script, so they are read best first"
)


def _read(row: Json, context: LayoutContext) -> Iterator[Json]:
    if "argilla" not in context.cache:
        context.cache["argilla"] = read_settings(context.source.folder)
    settings: ArgillaSettings = context.cache["argilla"]
    record = forms.parse_record(row)
    if record.vectors:
        context.findings.leave_out("vectors", record.vectors)
    given = [answer for answer in record.answers if answer.value not in (None, "", [])]
    answers = FormAnswers(_item(record, given, settings, context), context)
    annotations: dict[tuple[str | None, str], list[ArgillaAnswer]] = defaultdict(list)
    for answer in submitted_answers(given, record, settings, context):
        annotations[None if answer.by is None else str(answer.by), answer.origin].append(answer)
    judgements: list[Json] = []
    for (by, origin), annotation in annotations.items():
        own: list[Json] = []
        notes: list[str] = []
        for answer in annotation:
            question = settings.question(answer.question)
            with within(question.name):
                own += _judged(answers, question, answer, notes, context)
        judgements += answers.signed(own, notes, {"by": by, "origin": origin})
    is_pair = list(answers.item.sides) == ["chosen", "rejected"]
    if is_pair and not any(each["kind"] in ("preference", "ranking") for each in judgements):
        judgements.append(lines.first_wins("chosen", "rejected"))
    yield from answers.exchange_lines(judgements)


def _item(
    record: ArgillaRecord,
    given: Sequence[ArgillaAnswer],
    settings: ArgillaSettings,
    context: LayoutContext,
) -> items.ShownItem:
    fields = {
        key: None if context.source.is_table and value == "" else value
        for key, value in record.fields.items()
    }
    rest = record.rest
    if any(plain_name(key) in settings.fields for key in fields):
        named = {key for role in context.given.columns for key in _named(fields, role, context)}
        hidden = [k for k in fields if plain_name(k) not in settings.fields and k not in named]
        rest = rest | {key: fields.pop(key) for key in hidden}
    prompt_keys = items.prompt_fields(fields, context)
    keys = items.mapped_replies(fields, context) or items.sided_replies(fields, context)
    is_ordered = bool(keys)
    keys = keys or _named_by_answers(fields, given, settings, context)
    if not keys and fields.keys() >= {"chosen", "rejected"}:
        keys = ["chosen", "rejected"]
    keys = keys or items.lone_reply(fields, prompt_keys)
    if not prompt_keys and "prompt" not in context.given.columns:
        prompt_keys = items.passage_fields(fields, keys)
        if prompt_keys and not keys and _ends_with_a_reply(fields[prompt_keys[0]]):
            prompt_keys, keys = [], prompt_keys

    def fallback() -> str:
        raise items.no_prompt(fields)

    media = {key: "image" for key in fields if settings.fields.get(plain_name(key)) == "image"}
    replies = {key: fields.get(key) for key in keys if key not in prompt_keys}
    item = items.shown_item(
        fields, prompt_keys, replies, context, rest=rest, fallback=fallback, media=media
    )
    item.is_ordered = is_ordered
    return item


def _named(fields: Json, role: str, context: LayoutContext) -> list[str]:
    is_field = role in ("prompt", "a", "b", "reply", "system", "reference", *PROMPT_FILES)
    return items.mapped(fields, role, context) if is_field else []


def _ends_with_a_reply(value: Any) -> bool:
    return is_chat(value) and len(value) > 1 and value[-1].get("role") != "user"


def _named_by_answers(
    fields: Json, given: Sequence[ArgillaAnswer], settings: ArgillaSettings, context: LayoutContext
) -> list[str]:
    """The fields that a question's options name, such as those called after their models."""
    values = [option for question in settings.questions.values() for option in question.options]
    for answer in given:
        value = forms.as_rows(forms.structure(answer.value))
        for each in value if isinstance(value, list) else [value]:
            values.append(str(each.get("value") if isinstance(each, dict) else each))
    spellings = {plain_name(value[:200]) for value in values}
    named = [key for key in fields if plain_name(key) in spellings]
    in_file = context.words_of("(fields that options name)", *named)
    return [key for key in fields if key in in_file] if len(in_file) > 1 else []


def _judged(
    answers: FormAnswers,
    question: FormQuestion,
    answer: ArgillaAnswer,
    notes: list[str],
    context: LayoutContext,
) -> list[Json]:
    if question.is_dropped(context):
        return answers.left_out(question, "answers that --values leaves out")
    fields = {plain_name(name): name for name in answers.item.names}
    question = replace(question, about=fields.get(plain_name(question.about), question.about))
    on = answers.side_for(question)
    value = answer.value if question.kind == "text" else forms.structure(answer.value)
    value = forms.as_rows(value)
    if is_number(value) or question.kind == "rating":
        return answers.rating(question, value, on)
    if not isinstance(value, list | dict):
        is_reply = not answers.item.names and LONE_REPLY.fullmatch(plain_name(question.name))
        if question.is_free_text(str(value), context) or (is_reply and not question.kind):
            return answers.written(question, str(value), on, notes)
        return answers.choices(question, [value], on, is_multiple=False)
    listed = as_list({"value": value}, "value")
    if not any(isinstance(each, dict) for each in listed):
        return _names_alone(answers, question, answer, listed, context)
    listed = list(map(as_object, listed))
    if not all("value" in each for each in listed):
        return _spans(answers, question, listed, on)
    question = replace(question, kind="ranking")
    words = [votes.spelt(each["value"]) for each in listed]
    ranks = {w: e["rank"] for w, e in zip(words, listed, strict=True) if is_number(e.get("rank"))}
    # The web form gives ranks, so a list that has places for them and none is a script's.
    return _ranking(answers, question, words, ranks or _places(words), context)


def _places(words: Sequence[str]) -> dict[str, float]:
    return {word: place for place, word in enumerate(words)}


def _ranking(
    answers: FormAnswers,
    question: FormQuestion,
    words: Sequence[str],
    ranks: dict[str, float],
    context: LayoutContext,
) -> list[Json]:
    options = answers.options(question, words)
    if len(answers.item.names) < 2:
        return answers.ask_for_replies(question)
    replies = answers.comparisons.replies_of(question, options)
    if not all(replies[word] or context.given.values.get(word) == votes.NONE for word in words):
        return answers.comparisons.ask_about_options(question, options)
    places = {side: rank for word, rank in ranks.items() if (side := replies[word])}
    return answers.comparisons.order(question, places)


def _names_alone(
    answers: FormAnswers,
    question: FormQuestion,
    answer: ArgillaAnswer,
    listed: Sequence[Any],
    context: LayoutContext,
) -> list[Json]:
    """A list of names is the labels that were ticked, or a ranking whose ranks the SDK dropped."""
    words = list(map(votes.spelt, listed))
    options = answers.options(question, words)
    lengths = context.words_of(f"(lengths of {question.name})", str(len(words)))
    listing = [" ".join(words)] if len(words) > 1 and not answer.is_suggestion else []
    orders = context.words_of(f"(orders of {question.name})", *listing)
    replies = answers.comparisons.replies_of(question, options)
    is_whole = list(lengths) == [str(len(options))] and len(options) > 1
    looks_ranked = is_whole and (all(replies.values()) or is_comparing(question.name))
    if question.kind != "ranking" and (question.kind or not looks_ranked):
        return answers.choices(question, listed, answers.side_for(question), is_multiple=True)
    best_first = [plain_name(name) for name in context.given.columns.get("rank", ())]
    if plain_name(question.name) not in best_first and not answer.is_suggestion:
        # The web form lists the options in its own order, whatever their ranks. So only a list in
        # another order is surely a script's, and one user may have written both kinds.
        form_order = list(map(votes.spelt, question.options))
        if not form_order or words == form_order:
            ask(context, _without_ranks(question, is_varied=len(orders) > 1), question.name)
        context.findings.note(_AS_LISTED, question.name)
    return _ranking(answers, question, words, _places(words), context)


def _without_ranks(question: FormQuestion, *, is_varied: bool) -> str:
    problem = (
        f"the ranking {question.name!r} has no ranks: Argilla's SDK drops them, and leaves the "
        "options in the form's order. Export to the hub from Argilla's web page, which keeps them. "
    )
    if not is_varied:
        return f"{problem}The manual's page on annotation tools covers rankings from a script"
    return (
        f"{problem}The lists come in several orders, so a script wrote some. If it wrote all of "
        f"them, best first, give --map {as_typed(f'rank={question.name}')}"
    )


def _spans(
    answers: FormAnswers, question: FormQuestion, spans: Sequence[Json], on: str | None
) -> list[Json]:
    judgements = []
    for span in spans:
        side = on
        ends = [span.get("start"), span.get("end")]
        if "text" in span and not question.about and all(type(end) is int for end in ends):
            quoting = [
                name
                for name, reply in answers.item.sides.items()
                if reply.get("text", "")[slice(*ends)] == span["text"]
            ]
            side = quoting[0] if len(quoting) == 1 else on if on in quoting else None
        if side is None or "text" not in answers.item.sides[side]:
            why = (
                "that are not in a reply"
                if question.about
                else "whose field only the settings name"
            )
            judgements += answers.left_out(question, f"spans {why}")
        else:
            labels = [span["label"]] if "label" in span else []
            judgements += answers.marks(question, side, {"step": 0, "span": ends}, labels)
    return judgements


def _matches(row: Json) -> bool:
    return "_server_id" in row or forms.is_nested(row) or forms.has_answer_columns(row)


def _is_surely_one(row: Json) -> bool:
    return ("_server_id" in row or "external_id" in row) and forms.has_answer_columns(row)


LAYOUT = Layout("Argilla", _matches, _read, reads_the_map=True, reads_too=("rank",))
# Its fields may be named as another layout's columns are, which would pass over the answers.
ANSWERED = replace(LAYOUT, matches=_is_surely_one)
