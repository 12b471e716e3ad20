"""The report of one proportion or many: the figures, and what they say in words."""

from argparse import Namespace
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from metrowalk.binomial.comparison import Comparison
from metrowalk.binomial.curve import Interval
from metrowalk.binomial.result import Estimate, Proportion
from metrowalk.cli.summaries import FAILED, run_data, run_facts
from metrowalk.cli.tables.cells import label
from metrowalk.report.page_content import (
    MOST_CURVES,
    MOST_ROWS,
    Draws,
    Illustration,
    Report,
    Section,
    Span,
    Spans,
    TextTable,
)
from metrowalk.results.digits import supported_digits


@dataclass(frozen=True)
class Questions:
    """What the user asked of the draws."""

    prob: float
    rope: Interval | None
    difference_rope: Interval | None
    pairs: list[tuple[Any, Any]]


def read_questions(arguments: Namespace, groups: list[Any] | None) -> Questions:
    """Check --rope and --compare against the groups, before any sampling."""
    by_name = {label(str(group)): group for group in groups or []}
    pairs = []
    for names in arguments.compare or []:
        first, second = map(label, names)
        for name in (first, second):
            if name not in by_name:
                known = f"The groups are {list(by_name)!r:.200}." if groups else "Give a table, with --group."
                raise ValueError(f"--compare: there is no group {name!r}. {known}")
        if first == second:
            raise ValueError(f"--compare needs two different groups, but both are {first!r}.")
        pairs.append((by_name[first], by_name[second]))
    if not pairs and groups and len(groups) == 2:
        pairs = [(groups[0], groups[1])]

    ropes = [rope for rope in arguments.rope or [] if rope[0] >= 0]
    difference_ropes = [rope for rope in arguments.rope or [] if rope[0] < 0]
    if len(ropes) > 1 or len(difference_ropes) > 1:
        raise ValueError("Give --rope at most once for the proportions, and once for their difference.")
    if difference_ropes and not pairs:
        raise ValueError(
            "A --rope that starts below 0 is for the difference between two groups. Name them with "
            "--compare A B, or give a --rope between 0 and 1."
        )
    return Questions(arguments.prob, next(iter(ropes), None), next(iter(difference_ropes), None), pairs)


def describe_proportion(result: Proportion, title: str, questions: Questions) -> Report:
    prob, rope = questions.prob, questions.rope
    estimates = result.estimates(prob, rope)
    comparisons = [result.compare(a, b, questions.difference_rope, prob=prob) for a, b in questions.pairs]
    cells = [estimate.formatted() for estimate in estimates[:MOST_ROWS]]
    headings = {"sd": "SD", "hdi": _hdi_name(prob), "rope_mass": "in ROPE"}
    order = [
        name for name in ("mean", "hdi", "rope_mass", "sd", "mode", "successes", "trials") if name in cells[0]
    ]
    has_curves = len(estimates) <= MOST_CURVES
    table = TextTable(
        ["group" if result.groups else "parameter", *(headings.get(name, name) for name in order)],
        [
            ["theta" if each.label is None else str(each.label), *(row[name] for name in order)]
            for each, row in zip(estimates, cells, strict=False)
        ],
        len(estimates) - len(cells),
        None if has_curves else _spans(estimates[:MOST_ROWS]),
    )
    prior = result.settings.get("prior")  # Only a run of the command knows its prior as text.
    facts = [("Prior", str(prior))] if prior else []
    facts += [
        (name, f"{ends[0]:g} to {ends[1]:g}")
        for name, ends in (("ROPE", rope), ("ROPE of a difference", questions.difference_rope))
        if ends
    ]
    if not isinstance(result.evidence, str):
        facts.append(("Log evidence", f"{result.evidence[0]:.4f}, for the sequence of outcomes"))

    def data() -> dict[str, Any]:
        return {
            "prior": prior,
            "prob": prob,
            "rope": rope,
            "difference_rope": questions.difference_rope,
            "groups": [asdict(each) | {"next_success": each.mean} for each in estimates],
            "comparisons": list(map(asdict, comparisons)),
            **run_data(result),
        }

    # With more groups there are no curves, and the page draws the intervals in its table.
    caption = "The prior, the likelihood of the data, and the posterior that they make together."
    figure = partial(result.plot, prob=prob, rope=rope)
    return Report(
        title=title,
        verdict=_verdict(estimates, comparisons, questions) if result.converged else FAILED,
        table=table,
        facts=[*facts, *run_facts(result)],
        sections=[Section(f"{each.a} against {each.b}", str(each).split("\n")) for each in comparisons],
        problems=result.problems,
        notes=result.notes,
        data=data,
        illustrations=[Illustration(caption if has_curves else None, figure, can_narrow=True)],
        draws=Draws(result, prob),
    )


def _spans(estimates: list[Estimate]) -> Spans | None:
    """On one axis that just holds them all."""
    ends = [end for each in estimates for piece in each.hdi for end in (*piece, each.mean)]
    lower, upper = min(ends, default=0), max(ends, default=0)
    if not lower < upper:
        return None

    def place(theta: float) -> float:
        return (theta - lower) / (upper - lower)

    rows = [Span(place(each.mean), [(place(a), place(b)) for a, b in each.hdi]) for each in estimates]
    first, last = (supported_digits(end, (upper - lower) / 100) for end in (lower, upper))
    return Spans((first, last), rows)


def _hdi_name(prob: float) -> str:
    return f"{100 * prob:g}% HDI"


def _verdict(estimates: list[Estimate], comparisons: list[Comparison], questions: Questions) -> str:
    hdi = _hdi_name(questions.prob)
    if len(estimates) == 1:
        [only] = estimates
        cells = only.formatted()
        sentences = [
            f"After {cells['successes']} of {cells['trials']}, the proportion is about {cells['mean']} "
            f"({hdi} {cells['hdi']}), which is also the chance that the next trial succeeds."
        ]
        if questions.rope:
            sentences.append(f"The HDI {_against_rope(only.hdi, questions.rope)}.")
    else:
        ranked = sorted(estimates, key=lambda each: each.mean)
        low, high = (f"{each.formatted()['mean']} ({each.label})" for each in (ranked[0], ranked[-1]))
        sentences = [f"The {len(estimates):,} proportions range from about {low} to {high}."]
    for each in comparisons:
        higher, lower = (each.a, each.b) if each.probability >= 0.5 else (each.b, each.a)
        chance = _percent(max(each.probability, 1 - each.probability))
        sentences.append(f"The chance that {higher} is higher than {lower} is {chance}.")
        if questions.difference_rope:
            where = _against_rope([each.difference_hdi], questions.difference_rope)
            sentences.append(f"The {hdi} of their difference {where}.")
    return " ".join([*sentences, "The sampler converged."])


def _percent(probability: float) -> str:
    """Draws cannot show that something is certain."""
    return "over 99%" if probability > 0.99 else f"{probability:.0%}"


def _against_rope(pieces: list[Interval], rope: Interval) -> str:
    """Kruschke's rule: an HDI inside the ROPE accepts its value, and one outside rejects it."""
    if all(rope[0] <= lower and upper <= rope[1] for lower, upper in pieces):
        return "lies inside the ROPE: practically equivalent"
    if all(upper < rope[0] or rope[1] < lower for lower, upper in pieces):
        return "lies outside the ROPE: credibly different"
    return "is partly inside the ROPE and partly outside: undecided"
