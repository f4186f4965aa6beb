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

Each option is a flag, a keyword of `sps.audit` and a key of [a review](../guides/review.md):

| Flag | Keyword | Key |
|---|---|---|
| `--event-at died_at` | `event_at="died_at"` | `event_at = "died_at"` |
| `--score` | `score=True` | `score = true` |
| `--drop id,ward` | `drop=["id", "ward"]` | `drop = ["id", "ward"]` |
| `--set seed=1` | `set={"seed": 1}` | `set = { seed = 1 }` |

Quote a name that has a comma: `--drop '"Weight, kg",id'`. In Python a table may be a DataFrame, and a model a fitted
object. An option is refused outside the subjects in the last column.
[`--junit`](../guides/review.md#gating-in-ci) is a flag alone.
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
