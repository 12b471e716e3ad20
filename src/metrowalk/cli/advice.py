"""The library's advice in the command line's words: max_evaluations becomes --max-evaluations.

Nothing here knows the wording of a message. A word is taken for an argument only where it cannot be plain
English: with an underscore, with `=` after it, between backticks, or in one of the few phrases below.
"""

import inspect
import re
from collections.abc import Container
from dataclasses import replace
from functools import cache, partial

import metrowalk as mw
from metrowalk.cli.arguments import flags_of
from metrowalk.cli.summaries import NO_EVIDENCE
from metrowalk.report.page_content import Report

# The flag that does an argument's job, where a command has none of its name.
STAND_INS = {
    "sample": {"rng": "--seed"},
    "proportion": {"rng": "--seed", "proposal": "--proposal-sd", "max_evaluations": "--draws"},
}
NOT_ENGLISH = ("ess", "rng")
VALUE = r"""(?:"[^"]*"|'[^']*'|[\w.+-]*\w(?:\([^()]*\))?)?"""
MENTION = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*")"""  # What is quoted is the user's own text.
    r"|(?P<verb>\b(?:[Ll]eave|[Rr]aise|[Ll]ower|[Ss]et) )?"
    rf"(?<![\w./\\\[-])(?P<tick>`?)(?P<name>[a-z_]+)(?:=(?P<value>{VALUE}))?(?P=tick)(?![\w/\\(\[]|\.\w)"
)


def in_flags(text: str, command: str, names: Container[str] = ()) -> str:
    """`names` are the user's own, and stay as they are. So do the indented lines of a traceback."""
    flags, stand_ins = flags_of(command), STAND_INS.get(command, {})

    def translated(found: re.Match[str]) -> str:
        name, value, verb = found["name"], found["value"], found["verb"] or ""
        is_code = name and (value is not None or found["tick"] or verb or "_" in name or name in NOT_ENGLISH)
        if not is_code or name in names or name not in _arguments():
            return found[0]
        own = f"--{name.replace('_', '-')}"
        # --starts takes an earlier run, and advice on starts is about points.
        if flag := own if own in flags and name != "starts" else stand_ins.get(name):
            if value in ("None", "False"):
                return f"{verb}no {flag}"
            return verb + (flag if value in (None, "", "True") else f"{flag} {value}")
        if command != "sample" or name == "log_density":
            return found[0]
        return f"{verb}{name} = {value} in the model's file" if value else f"{verb}the model file's {name}"

    return "\n".join(
        line if line[:1].isspace() else MENTION.sub(translated, line) for line in text.split("\n")
    )


def with_flags(report: Report, command: str) -> Report:
    """The advice is for the command that made the run, which `metrowalk report` did not."""
    if report.draws:
        command = report.draws.result.kind
    translated = partial(in_flags, command=command, names={row[0] for row in report.table.rows})
    return replace(
        report,
        problems=list(map(translated, report.problems)),
        notes=list(map(translated, report.notes)),
        facts=[(fact, translated(text) if fact == NO_EVIDENCE else text) for fact, text in report.facts],
    )


@cache
def _arguments() -> set[str]:
    return set(inspect.signature(mw.sample).parameters)
