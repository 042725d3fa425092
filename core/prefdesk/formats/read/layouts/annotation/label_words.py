"""What the words of a label, or of a question's name, say about a reply."""

import re
from functools import lru_cache

from prefdesk.formats.read.mapping import votes

# These name the reply that lost a comparison.
WORSE = "wors[et]|losers?|loses|losing|lost|weake(r|st)|poore(r|st)|inferior|dispreferred"
_FAULT = re.compile(
    "errors?|erroneous|wrong|incorrect|inaccura.*|mistakes?|faults?|faulty|flaw.*|defect.*|bad|poor"
    "|worse|worst|hallucinat.*|fabricat.*|untrue|misleading|misinformation|unsupported|unfaithful"
    "|contradict.*|inconsisten.*|incoheren.*|irrelevan.*|redundan.*|repetiti.*|toxic.*|harm|harmful"
    "|harmfulness|unsafe|offensive|abusive|hateful|rude|bias|biased|typos?|misspel.*|ungrammatical"
    "|mistranslat.*|omissions?|missing|extra|art[ie]facts?|blur.*|distort.*|deform.*|malformed"
    "|glitch.*|unnatural|implausible|anomal.*|issues?|problems|problematic|violat.*|spam|nonsens.*"
    "|verbose|unclear|unhelpful|fail|fails|failed|failures?|broken|damaged?|incomplete|invalid"
    "|inappropriate|unacceptable|bugs?|buggy|rejected|misalign.*|nsfw|jailbr.*"
    "|losers?|dispreferred|inferior"
)
_MERIT = re.compile(
    "good|great|excellent|best|better|correct|correctness|accurate|accuracy|helpful|helpfulness"
    "|relevant|relevance|factual|factuality|faithful|truthful|honest|harmless|supported|fluent"
    "|coherent|consistent|acceptable|accepted|preferred|chosen|success|successful|useful|valid"
)
_THUMB_DOWN = re.compile(r"\b(thumbs? ?down|dislike[sd]?|down ?vote[sd]?)\b")
_EITHER_THUMB = {"up", "thumbsup", "like", "likes", "liked", "upvote", "upvotes"}
_NEGATIONS = {"no", "not", "non", "without", "free", "lacks", "less", "least"}
_PREFERRING = re.compile("prefer.*|better|worse|winner|wins?|losers?|dispreferred")
_COMPARING = re.compile(
    f"{_PREFERRING.pattern}|best|worst|pick|choices?|choose|chosen|votes?|compar.*|rank|ranking"
    "|ranker|order|pairwise|pw|select.*"
)
_GENERAL = {
    "q", "question", "answer", "answers", "response", "responses", "reply", "output", "label",
    "category", "result", "which", "is", "the", "one", "your", "model", "image", "verdict", "thumb",
    "thumbs", "quality", "rating", "judgement", "judgment", "decision", "option", "a", "b", "vs",
}  # fmt: skip
_REMARK = re.compile("comments?|feedback|reason.*|rationale|expla.*|notes?|justif.*|remarks?|why")
_OF_THE_JUDGE = re.compile("attention|captcha|confiden.*|certainty|strength|difficulty|margin")
_REWRITE = re.compile("correction|corrected|edit|edited|improved|rewrite|rewritten|revised")
_FEEDBACK = re.compile("feedback|thumbs?|rating|vote|verdict|reaction|quality|judge?ment|kto")
_YES_OR_NO = {"yes": 1, "y": 1, "true": 1, "no": 0, "n": 0, "false": 0}


@lru_cache(maxsize=4096)
def tokens(text: str) -> tuple[str, ...]:
    """Its words and numbers in lower case, however they are joined."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text[:300])
    return tuple(re.findall(r"[^\W\d_]+|\d+|[<>=]", spaced.lower()))


@lru_cache(maxsize=4096)
def polarity(text: str) -> str:
    """`bad` for words that name a fault, `good` for a merit, and otherwise empty."""
    words = tokens(text)
    is_negated = not _NEGATIONS.isdisjoint(words)
    if _THUMB_DOWN.search(" ".join(words)):
        # A header such as "Thumbs down / up" names both.
        return "" if is_negated or not _EITHER_THUMB.isdisjoint(words) else "bad"
    if _has(_FAULT, text):
        return "good" if is_negated else "bad"
    if _has(_MERIT, text):
        return "bad" if is_negated else "good"
    return ""


def yes_or_no(word: str) -> int | None:
    return _YES_OR_NO.get(word)


def thumb(word: str, question: str = "") -> str:
    """`good` or `bad` for an answer that says so. `negative` may be a sentiment instead."""
    if word.lstrip("-").isdecimal() or word in _YES_OR_NO:
        return ""
    is_sentiment = word in votes.SENTIMENTS and not is_feedback(question)
    return "" if is_sentiment else votes.plain_verdict(word)


@lru_cache(maxsize=4096)
def is_feedback(name: str) -> bool:
    """Whether it asks for a judge's opinion, whereas a `label` may be a class."""
    return _has(_FEEDBACK, name) and "sentiment" not in tokens(name)


def is_comparing(name: str) -> bool:
    return _has(_COMPARING, name)


def is_preferring(name: str) -> bool:
    """Whether it can only be a comparison of replies."""
    return _has(_PREFERRING, name)


def is_overall(name: str) -> bool:
    """Whether it is a name such as `preferred` or `overall_choice`, and no criterion's."""
    words = tokens(name)
    return "overall" in words or all(w in _GENERAL or _COMPARING.fullmatch(w) for w in words)


def is_about_the_judge(name: str) -> bool:
    """Whether it asks how sure or how attentive they are, as `preference_strength` does."""
    return _has(_OF_THE_JUDGE, name)


def is_remark(name: str) -> bool:
    return _has(_REMARK, name)


def is_rewrite(name: str) -> bool:
    return _has(_REWRITE, name) and not is_remark(name)


def _has(pattern: re.Pattern[str], text: str) -> bool:
    return any(map(pattern.fullmatch, tokens(text)))
