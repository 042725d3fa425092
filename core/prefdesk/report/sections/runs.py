"""The rewards and runs: what each learned from, its result, its curves and its settings."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from prefdesk.domain.content import Json
from prefdesk.errors import PrefdeskError
from prefdesk.quality import words
from prefdesk.recipes.method import method_of
from prefdesk.recipes.plots import PlotSpec
from prefdesk.report.context import ReportContext
from prefdesk.report.html import Html, facts, joined, note, table, tag
from prefdesk.report.naming import ReportNames, last_part
from prefdesk.report.plots import SHARE_AXIS, PlotLine, curves
from prefdesk.rewards.evaluation.verdict import baselines
from prefdesk.runs.audits.results import Audit, origins_of, read_audits
from prefdesk.runs.audits.review import AuditReview
from prefdesk.runs.export.model_card import public_keys
from prefdesk.runs.lineage import lineage_entry, lineage_lines
from prefdesk.runs.state.folder import RunFolder, read_statuses, run_path
from prefdesk.runs.state.status import Status
from prefdesk.runs.summary import headline_figure, plugins_line, result_lines
from prefdesk.runs.sweeps.grid import value_text
from prefdesk.system.wording import count

_MOST_DESCRIBED = 30


def runs_section(context: ReportContext) -> Iterator[Html]:
    statuses = read_statuses(context.store.folder)
    if not statuses:
        yield note("This copy of the project has no runs.")
        return
    text = context.names.text
    rows = [
        [text(x.name), x.method, x.state, f"{x.step:,}", str(headline_figure(x) or words.NOTHING)]
        for x in statuses
    ]
    yield table(["Run", "Method", "State", "Steps", "Result"], rows)
    begun = [status for status in statuses if status.step or status.report]
    if len(begun) > _MOST_DESCRIBED:
        yield note(f"The latest {_MOST_DESCRIBED} of the {len(begun):,} that began follow.")
    for status in begun[-_MOST_DESCRIBED:]:
        context.check_cancelled()
        yield tag("h3", text(status.name))
        try:
            with RunFolder(run_path(context.store.folder, status.name)) as run:
                described = joined(_described(context, run, status))
        except (PrefdeskError, OSError):  # its message would name paths
            described = note("Its files cannot be read. The command prefdesk check says why.")
        yield described


def _described(context: ReportContext, run: RunFolder, status: Status) -> Iterator[Html]:
    names = context.names
    audits = read_audits(run, context.store)
    origin = next((x for x in origins_of(audits) if any(a.counts(x) for a in audits)), None)
    lines = result_lines(_without_paths(status), AuditReview(audits, origin))
    yield from (tag("p", names.setting(line)) for line in lines if line)
    yield facts(_provenance(names, run, status))
    if method_of(status.method).trains_reward:
        yield _accuracies(status.report or {})
    layout = method_of(status.method).main_plots(run.metric_names(), audited=bool(audits))
    plots = [_win_rates(audits), *(_plot(names, run, spec) for spec in layout)]
    yield tag("div", *plots, class_="plots")
    yield tag("details", tag("summary", "Settings"), facts(_settings(names, run), "facts settings"))


def _without_paths(status: Status) -> Status:
    """In a sentence, nothing shows where a path with spaces ends."""

    def shown(value: object) -> object:
        if isinstance(value, dict):
            return {key: shown(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(shown, value))
        return last_part(value) if isinstance(value, str) else value

    return replace(status, report={key: shown(x) for key, x in (status.report or {}).items()})


def _provenance(names: ReportNames, run: RunFolder, status: Status) -> Iterator[tuple[str, str]]:
    entry = lineage_entry(run)
    entry["model"] = last_part(entry["model"] or "")
    entry["reward"] = {last_part(name): weight for name, weight in entry["reward"].items()}
    yield from ((title, names.setting(text)) for title, text in lineage_lines(entry))
    trained_on = (run.card() or {}).get("labels", {})
    groupings: list[tuple[str, str, Callable[[str], str]]] = [
        ("Kinds of label", "signals", str),
        ("Judges", "judges", names.judge),
        ("Sources", "sources", names.source),
    ]
    for title, key, shown in groupings:
        counts = sorted((-number, shown(name)) for name, number in trained_on.get(key, {}).items())
        yield title, ", ".join(f"{name} ({-number:,})" for number, name in counts)
    yield "Plugins", names.setting(plugins_line(status).removeprefix("Plugins: "))
    yield "Note", names.setting(status.note)
    for alarm in run.alarms():
        yield f"Alarm at step {alarm['step']:,}", names.setting(alarm["text"])


def _accuracies(report: Json) -> Html:
    if report.get("accuracy") is None:
        return Html()
    rows = []
    for key, name in ({"accuracy": "This reward model"} | baselines(report)).items():
        interval = report.get(f"{key}_interval")
        span = words.span(interval, ".1%") if interval else words.NOTHING
        rows.append([name, f"{report[key]:.1%}", span, SHARE_AXIS.estimate(report[key], interval)])
    tested = f"On {count(report['test_pairs'], 'held-out pair')}"
    return table([tested, "Accuracy", "95% interval", SHARE_AXIS.title()], rows)


def _win_rates(audits: list[Audit]) -> Html:
    lines = []
    for origin in origins_of(audits):
        rates = {x.step: x.verdicts[origin].rate for x in audits if x.counts(origin)}
        values = {step: rate.value for step, rate in rates.items()}
        intervals = {step: rate.interval for step, rate in rates.items()}
        lines.append(PlotLine(words.ORIGINS[origin], values, intervals))
    by_reward = {x.step: x.reward_rate or 0 for x in audits if x.reward_decides}
    lines.append(PlotLine("The reward", by_reward))
    return curves("Win rate against the start", lines, share=True, has_key=True)


def _plot(names: ReportNames, run: RunFolder, spec: PlotSpec) -> Html:
    points = run.curve(spec.metric)
    if not points:
        return Html()
    lows = run.curve(spec.band[0]) if spec.band else {}
    highs = run.curve(spec.band[1]) if spec.band else {}
    intervals = {step: (lows[step], highs[step]) for step in lows.keys() & highs.keys()}
    lines = [PlotLine(spec.title.partition(",")[0], points, dict(sorted(intervals.items())))]
    if spec.rival:
        lines.append(PlotLine(spec.rival[1], run.curve(spec.rival[0])))
    levels = [
        (max(x.values()), name) for metric, name in spec.baselines if (x := run.curve(metric))
    ]
    if levels:
        level, name = max(levels)
        lines.append(PlotLine(name, dict.fromkeys((min(points), max(points)), level)))
    return curves(spec.title, lines, share=spec.share)


def _settings(names: ReportNames, run: RunFolder) -> Iterator[tuple[str, str]]:
    recipe = run.effective_recipe
    for key, value in public_keys(recipe).items():
        yield key, names.judges(recipe[key]) if key == "judges" else _setting(names, value)
    for number, term in enumerate(run.reward.terms if run.reward else (), 1):
        yield f"reward term {number}", _setting(names, public_keys(term.dump()))


def _setting(names: ReportNames, value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{names.text(k)} = {_setting(names, x)}" for k, x in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(_setting(names, each) for each in value)
    return names.setting(last_part(value)) if isinstance(value, str) else value_text(value)
