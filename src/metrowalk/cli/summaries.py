"""The report of a run of any density, and the words that every sampler's report shares."""

from collections.abc import Sequence
from typing import Any

from metrowalk.report.page_content import MOST_ROWS, Draws, Report, TextTable
from metrowalk.results.choosing import bulky, choose, not_shown
from metrowalk.results.digits import with_error
from metrowalk.results.result import Result

FAILED = "Not converged: do not rely on these figures."
NO_EVIDENCE = "No evidence"


def describe_draws(result: Result, title: str, prob: float, facts: Sequence[tuple[str, str]] = ()) -> Report:
    left_out = bulky(result)
    summary = result.summary(prob, names=[each.name for each in choose(result, None)] if left_out else None)
    cells = summary.formatted()
    hdi = f"{100 * prob:g}% HDI"
    headings = {"hdi_lower": f"{hdi} from", "hdi_upper": "to", "r_hat": "R-hat", "sd": "SD"}
    headings |= {"mcse_mean": "MCSE", "ess_bulk": "bulk ESS", "ess_tail": "tail ESS"}
    shown = cells.drop(columns="mcse_sd").head(MOST_ROWS)
    table = TextTable(
        ["parameter", *(headings.get(name, name) for name in shown.columns)],
        list(shown.itertuples(name=None)),
        len(cells) - len(shown),
    )

    def data() -> dict[str, Any]:
        rows = (result.summary(prob) if left_out else summary).reset_index(names="name").to_dict("records")
        return {"prob": prob, "parameters": rows, **run_data(result)}

    return Report(
        title=title,
        verdict=(
            "Converged: the chains agree with each other, and the draws passed every check. That is "
            "evidence and not proof, since no sampler sees a mode that no start reaches."
            if result.converged
            else FAILED
        ),
        table=table,
        facts=[*facts, *run_facts(result), *_evidence(result)],
        problems=result.problems,
        notes=[*result.notes, *not_shown(left_out, "--json")],
        data=data,
        draws=Draws(result, prob),
    )


def run_facts(result: Result) -> list[tuple[str, str]]:
    chains, draws = result.log_density.shape
    return [
        ("Draws", f"{draws:,} in each of {chains} chains" if chains > 1 else f"{draws:,} in one chain"),
        ("Acceptance rate", f"{result.acceptance_rate:.3f}"),
        ("Density calls", f"{result.evaluations:,}"),
    ]


def run_data(result: Result) -> dict[str, Any]:
    chains, draws = result.log_density.shape
    log_evidence, error = (None, None) if isinstance(result.evidence, str) else result.evidence
    return {
        "converged": result.converged,
        "chains": chains,
        "draws": draws,
        "burn_in": result.burn_in,
        "acceptance_rate": result.acceptance_rate,
        "evaluations": result.evaluations,
        "log_evidence": log_evidence,
        "log_evidence_error": error,
    }


def _evidence(result: Result) -> list[tuple[str, str]]:
    """Only whoever gave priors misses the evidence, and is told why there is none."""
    if isinstance(result.evidence, str):
        return [] if result.log_prior is None else [(NO_EVIDENCE, result.evidence)]
    value, error = result.evidence
    return [("Log evidence", with_error(value, error))]
