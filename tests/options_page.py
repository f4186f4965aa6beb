"""docs/reference/options.md, from the options' declarations. `python tests/options_page.py` writes it."""

from pathlib import Path

from superred_claims.sps._request.option import For
from superred_claims.sps._request.request import OPTIONS, PARTS

PAGE = Path(__file__).resolve().parents[1] / "docs/reference/options.md"
SUBJECTS = {
    "table": For.TABLE,
    "log": For.LOG,
    "network": For.NETWORK,
    "variant": For.VARIANT,
    "monitor": For.MONITOR,
}
HEAD = """# Options

<!-- Written by `python tests/options_page.py`. -->

Each option has three spellings, which do the same:

| Takes | A flag of `audit`, `harden` or `monitor` | A keyword of `sps.audit` | A key of [a review](../guides/review.md) |
|---|---|---|---|
| One value | `--event-at died_at` | `event_at="died_at"` | `event_at = "died_at"` |
| None | `--score` | `score=True` | `score = true` |
| Several values | `--drop id,ward` | `drop=["id", "ward"]` | `drop = ["id", "ward"]` |
| Names with values | `--set seed=1` | `set={"seed": 1}` | `set = { seed = 1 }` |

A name that has a comma stands in double quotes, as in `--drop '"Weight, kg",id'`. In a Python list it needs none.

[`--junit`](../guides/review.md#gating-in-ci) reports a command's exit status, so it is a flag alone.

In Python a table may also be a DataFrame, and a model or a scaler a fitted object. The last column below says where an
option applies: to the audit of a model of a *table*, of [a *log*](../guides/logs.md), of [a *network*](../guides/networks.md) or of one of
the paper's *variants*, or to [*monitor*](../guides/monitor.md). Anywhere else it is refused.
"""


def row(option):
    typed = option.flag if option.name == "model" else f"{option.flag} {option.metavar}".strip()
    meaning = option.help[0].upper() + option.help[1:]
    if option.kind.choices:
        meaning += ": " + ", ".join(f"`{choice}`" for choice in option.kind.choices)
    meaning = meaning.replace("*", r"\*") + (f" ([more]({option.see}))" if option.see else "")
    subjects = [name for name, subject in SUBJECTS.items() if option.applies & subject]
    return f"| `{typed}` | {meaning} | {'all' if len(subjects) == len(SUBJECTS) else ', '.join(subjects)} |"


def page():
    lines = [HEAD]
    for name, part in PARTS.items():
        lines += [f"## {part.__doc__}", "", "| Flag | Meaning | For |", "|---|---|---|"]
        lines += [*(row(option) for option in OPTIONS.values() if option.part == name), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
