"""Every option of an audit and of monitoring. Each is at once a flag, a keyword and a key of a review's file.

A part's docstring heads its options in `--help` and in docs/reference/options.md.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from attrs import asdict, frozen

from superred_claims.sps._request import values
from superred_claims.sps._request.option import For, option
from superred_claims.sps._request.values import NUMBER, ONE, PATH, PATH_OR_OBJECT, SWITCH, WHOLE_NUMBER
from superred_claims.sps._request.variants import MIMIC_VARIANTS, WDBC_VARIANTS

_OF_A_TABLE = For.TABLE | For.MONITORED_MODEL
_OF_A_MODEL = _OF_A_TABLE | For.NETWORK
_ATTACKED = For.TABLE | For.NETWORK | For.VARIANT
_SCORED = For.TABLE | For.VARIANT


@frozen(kw_only=True, eq=False)
class Source:
    """The model"""

    model: Any = option(
        values.MODEL,
        "MODEL",
        "a file, an MLflow folder, module:function or a URL",
        _OF_A_MODEL,
        see="inputs.md",
        is_input=True,
    )
    trust_pickle: bool = option(SWITCH, "", "load a pickle or joblib file, which can run any code", _OF_A_MODEL)
    preprocess: Sequence[Any] = option(
        values.PATHS,
        "F",
        "a saved scaler or encoder to put in front",
        _OF_A_TABLE,
        see="inputs.md#a-scaler-or-encoder-saved-apart",
        is_input=True,
    )
    model_output: str | int | None = option(
        ONE,
        "NAME",
        "which of the model's several outputs to audit: a name, or 0, 1, ...",
        _OF_A_MODEL,
        see="inputs.md#several-numbers-for-a-row",
    )
    variant: str | None = option(
        values.choice(*WDBC_VARIANTS, *MIMIC_VARIANTS),
        "V",
        "train one of the paper's models, in the place of your own",
        For.VARIANT,
        see="../guides/audit.md#the-papers-variants",
    )


@frozen(kw_only=True, eq=False)
class Tables:
    """Your tables"""

    train: Any = option(
        PATH_OR_OBJECT,
        "F",
        "the rows that the model was trained on",
        For.TABLE | For.NETWORK | For.MIMIC,
        see="../guides/outcomes.md#without-the-training-rows",
        is_input=True,
    )
    test: Any = option(
        PATH_OR_OBJECT, "F", "held-out rows; a log to audit; or a monitor's reference", For.OWN_ROWS, is_input=True
    )
    data: Any = option(
        PATH_OR_OBJECT,
        "F",
        "one table that holds both the training and the test rows",
        For.TABLE | For.NETWORK | For.MONITOR,
        see="../guides/outcomes.md#one-table",
        is_input=True,
    )
    split: Hashable | None = option(
        ONE, "COL", "the column that marks each row as train or test", For.TABLE | For.NETWORK | For.MONITOR
    )
    where: Mapping[Hashable, Sequence[Any]] = option(
        values.LEVELS,
        "COL=A,B",
        "audit only the test rows with one of these values, as of one site; the training rows stay whole",
        For.TABLE | For.LOG,
        see="../guides/review.md#sites-in-one-table",
    )
    log: Any = option(
        PATH_OR_OBJECT, "F", "the logged rows: time, risk, inputs and any outcomes", For.MONITOR, is_input=True
    )
    sheets: Mapping[str, str] = option(
        values.SHEETS,
        "NAME",
        "the workbook's sheet that holds the table; or train=NAME and test=NAME, once for each",
        For.OWN_ROWS,
        see="inputs.md#tables",
        singular="sheet",
    )
    independent: bool = option(
        SWITCH,
        "",
        "the test patients had no part in making the model; without training rows, the clinical answer needs this",
        For.TABLE | For.LOG | For.NETWORK,
        see="../explanations/verdict.md",
    )
    drop: Sequence[Hashable] = option(
        values.COLUMNS, "A,B", "columns that are not features", For.TABLE | For.LOG | For.MIMIC | For.MONITOR
    )
    features: Sequence[Hashable] = option(
        values.COLUMNS,
        "A,B",
        "the columns of a log that were the model's inputs; none says that it holds none of them",
        For.LOG,
        see="../guides/logs.md#the-models-inputs",
        is_inferred=True,
    )
    text: Sequence[Hashable] = option(
        values.COLUMNS,
        "A,B",
        "the columns of free text that the model reads (default: those that look like notes); or none",
        For.TABLE | For.MONITOR,
        see="../guides/notes.md",
        is_inferred=True,
    )
    missing: Sequence[float | str] = option(
        values.VALUES,
        "VALUE",
        "what marks a missing value, as -999 or None; or in one column, as COL=99",
        For.TABLE | For.LOG | For.MONITOR,
        see="inputs.md#markers-for-missing-values",
    )
    not_missing: Sequence[float | str] = option(
        values.VALUES, "NUMBER", "a number that only looks like such a mark", For.TABLE | For.LOG | For.MONITOR
    )
    levels: Mapping[Hashable, Sequence[Any]] = option(
        values.LEVELS, "COL=A,B", "a category's levels, in the order of training", _OF_A_TABLE, see="inputs.md#levels"
    )
    codes: Sequence[str] = option(
        values.COLUMNS,
        "A,B",
        "columns of an SPSS or Stata file that the model takes as codes, and not as their value labels",
        For.TABLE | For.MONITOR,
        see="inputs.md#spss-stata-and-sas",
    )

    def sheet(self, role: str) -> str | None:
        return self.sheets.get(role, self.sheets.get(values.EVERY_TABLE))

    @property
    def by_role(self) -> dict[str, Any]:
        """The tables that were given."""
        return {role: getattr(self, role) for role in values.TABLE_ROLES if getattr(self, role) is not None}


@frozen(kw_only=True, eq=False)
class Outcome:
    """The outcome and its risk"""

    label: Hashable | None = option(
        ONE, "COL", "the outcome's column; for monitor, none says that the log has none", For.OWN_ROWS, is_inferred=True
    )
    positive: Any = option(
        values.LABELS,
        "VALUE",
        "the label of the event, unless the labels are 0 and 1 or the like; once for each, if there are several",
        For.OWN_ROWS,
        see="../guides/outcomes.md#several-classes",
    )
    blank_label: str | None = option(
        values.choice(values.NO_EVENT, values.UNREVIEWED),
        "MEANING",
        "what a blank outcome means: that there was no event, or that the chart was not read",
        For.TABLE | For.LOG,
        see="../guides/outcomes.md#blank-outcomes",
    )
    threshold: float | None = option(
        NUMBER, "RISK", "the risk from which an alert is raised in care (default: as the model decides)", For.ANY
    )
    risk: Hashable | None = option(
        ONE,
        "COL",
        "the risks that your own system gave; if there is a model, it must reproduce them",
        For.TABLE | For.LOG | For.NETWORK | For.MONITOR,
        see="inputs.md#your-own-risks",
    )
    score: bool = option(
        SWITCH,
        "",
        "the model gives points or a regression, and the threshold is in those units",
        For.TABLE | For.LOG | For.MONITOR,
        see="../guides/outcomes.md#a-points-score-or-a-regression",
    )
    time: Hashable | None = option(
        ONE,
        "COL",
        "the time to the event, or to the end of follow-up",
        For.TABLE | For.LOG,
        see="../guides/outcomes.md#survival",
    )
    horizon: float | None = option(NUMBER, "N", "audit the risk of the event by this time", For.TABLE | For.LOG)
    censored: Any = option(
        values.LABELS,
        "VALUE",
        "the label that means censored (default: 0, or a word such as censored); others are competing events",
        For.TABLE | For.LOG,
    )


@frozen(kw_only=True, eq=False)
class People:
    """The patients"""

    patient: Hashable | None = option(
        ONE,
        "COL",
        "the patients' ids (default: a column such as patient_id or mrn); none makes each row a patient",
        For.OWN_ROWS,
        see="inputs.md#what-is-inferred",
        is_inferred=True,
    )
    groups: Sequence[Hashable] = option(
        values.COLUMNS,
        "A,B",
        "further columns whose groups are compared, beside sex, race, age and site; none leaves those out",
        For.OWN_ROWS,
        see="inputs.md#what-is-inferred",
        is_inferred=True,
    )
    not_ids: Sequence[Hashable] = option(
        values.COLUMNS,
        "A,B",
        "columns that only look like names or record numbers",
        For.OWN_ROWS,
        see="inputs.md#what-is-inferred",
        singular="not_id",
    )


@frozen(kw_only=True, eq=False)
class Standard:
    """What the model is held to"""

    epsilon: float | None = option(
        NUMBER,
        "SD",
        "how far a column may move, in training SD (default: 0.15); it overrides a threat file's",
        _ATTACKED,
        see="../guides/threat.md",
    )
    threat: Any = option(
        PATH_OR_OBJECT,
        "F",
        "a TOML file of tolerances, bounds, locks and categories by column",
        _ATTACKED,
        see="../guides/threat.md",
        is_input=True,
    )
    set: Mapping[str, Any] = option(
        values.SETTINGS,
        "NAME=VALUE",
        "change a setting, such as seed=1; a wrong name lists them all, and the report notes each change",
        For.ANY,
    )
    accept: Mapping[str, str] = option(
        values.REASONS,
        "ID=REASON",
        "take a known risk, so that this finding no longer fails the gate; ID:NAME takes it for one column or group",
        For.ANY,
        see="findings.md#accepting-a-risk",
    )
    only: str | None = option(
        values.choice("clinical"),
        "ANSWER",
        "give the clinical answer alone, and skip the attacks",
        For.AUDIT,
        see="../explanations/verdict.md",
    )
    profile: Any = option(
        values.choice_or_object("strict", "published", "described", default="strict"),
        "NAME",
        "published follows the paper's code and described its prose; neither is for deciding on a model",
        For.TABLE | For.VARIANT | For.LOG | For.NETWORK,
        see="../explanations/verdict.md#the-score",
    )


@frozen(kw_only=True, eq=False)
class Outputs:
    """Reports"""

    json: Path | None = option(PATH, "F", "write the report as JSON", For.ANY)
    html: Path | None = option(PATH, "F", "write the report as one printable page", For.ANY)
    exposure: Path | None = option(
        PATH, "F", "write each training row's exposure to membership inference as CSV, by row number from 1", _SCORED
    )
    store: Path | None = option(
        PATH, "F", "record the run in this file, which holds patients' rows, and resume it from there", For.ANY
    )

    def from_here(self) -> Outputs:
        """With absolute paths, since a model's own code may change the working folder."""
        given = {name: path for name, path in asdict(self).items() if path is not None}
        return Outputs(**{name: path.expanduser().absolute() for name, path in given.items()})

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.json, self.html, self.exposure, self.store) if path is not None]


@frozen(kw_only=True, eq=False)
class Gate:
    """Gates"""

    fail_under: float | None = option(NUMBER, "N", "also fail on a score under N, or a finding that blocks", _SCORED)
    require: str | None = option(
        values.choice("PRODUCTION", "CONDITIONAL", "clinical", "security", values.NONE),
        "VERDICT",
        "fail unless the verdict is at least this (a command's default: CONDITIONAL), or this answer is passed; "
        "none only reports",
        For.AUDIT,
    )


@frozen(kw_only=True, eq=False)
class Timing:
    """A log's times"""

    at: Hashable | None = option(
        ONE,
        "COL",
        "each score's time; an audit then counts each patient once, at the highest score in time",
        For.LOG | For.MONITOR,
        see="../guides/logs.md",
    )
    event_at: Hashable | None = option(
        ONE,
        "COL",
        "the event's time; an audit counts only the scores before it; none says that no column holds it",
        For.LOG | For.MONITOR,
        is_inferred=True,
    )
    lead: str | float | timedelta | None = option(
        ONE, "D", "how long before the event a score must come: 6h, 2d, or a number in the times' units", For.LOG
    )
    date_order: str | None = option(
        values.choice("dmy", "mdy"), "ORDER", "how to read a date such as 01/02/2024", For.LOG | For.MONITOR
    )
    every: str | float | timedelta | None = option(
        ONE, "N", "month (the default), week, quarter, or a number of days or of the times' units", For.MONITOR
    )
    outcome_after: str | float | timedelta | None = option(
        ONE, "D", "how long an outcome takes to be known: 30d, or a number in the times' units", For.MONITOR
    )


@frozen(kw_only=True, eq=False)
class Arrays:
    """A network on images or waveforms"""

    kind: str = option(
        values.choice("table", "image", "waveform", default="table"),
        "KIND",
        "what the model takes",
        For.NETWORK,
        see="../guides/networks.md#inputs",
    )
    inputs: Hashable | None = option(
        ONE, "COL", "the column of PNG, JPEG or .npy files, relative to the table", For.NETWORK
    )
    load: Any = option(
        ONE, "MODULE:FUNCTION", "your own function from a path to an array, as for DICOM", For.NETWORK, is_input=True
    )
    range: tuple[float, float] | None = option(
        values.BOUNDS, "LOW,HIGH", "the values that the model takes (default for images: 0,1)", For.NETWORK
    )
    unit: str | None = option(ONE, "UNIT", "a waveform's unit: V, mV or uV", For.NETWORK)
    rate: float | None = option(NUMBER, "HZ", "a waveform's samples a second", For.NETWORK)
    device: str | None = option(
        ONE, "NAME", "where a PyTorch module runs: cpu, auto or cuda (GPUs are untried)", For.NETWORK
    )
    show_images: bool = option(SWITCH, "", "let the page show patients' images or waveforms", For.NETWORK)


@frozen(kw_only=True, eq=False)
class Hosting:
    """A model in another process"""

    python: Any = option(
        ONE,
        "PATH",
        "load the model in this interpreter, with its own libraries and classes",
        _OF_A_MODEL,
        see="../guides/elsewhere.md",
        is_input=True,
    )
    sandbox: bool = option(
        SWITCH, "", "load it without your files or a network; a pickle then needs no trust", _OF_A_MODEL
    )
    sandbox_read: Sequence[Path] = option(
        values.PATHS, "PATH", "a further file or folder that it may read in the sandbox", _OF_A_MODEL, is_input=True
    )
    sandbox_memory: float | None = option(
        NUMBER, "GIB", "the memory that the sandbox may take (default: 4)", _OF_A_MODEL
    )
    timeout: float | None = option(NUMBER, "S", "the seconds that one call may take (default: 300)", _OF_A_MODEL)


@frozen(kw_only=True, eq=False)
class Service:
    """A model behind a URL"""

    body: Any = option(
        values.NESTED,
        "JSON",
        'the request, or a file of it, with "{records}" or "{rows}" for the rows',
        _OF_A_TABLE,
        see="../guides/elsewhere.md#behind-a-url",
        is_input=True,
    )
    reply: str | None = option(ONE, "PATH", "where the reply holds the risks, as in results.*.risk", _OF_A_TABLE)
    headers: Mapping[str, str] = option(
        values.HEADERS,
        "'NAME: VALUE'",
        "a header to send; ${NAME} in it is an environment variable",
        _OF_A_TABLE,
        singular="header",
    )
    batch: int | None = option(WHOLE_NUMBER, "N", "the most rows in a request (default: 1000)", _OF_A_TABLE)
    per_minute: float | None = option(
        NUMBER, "N", "the most requests a minute (default: 600 off this machine)", _OF_A_TABLE
    )
    max_rows: int | None = option(WHOLE_NUMBER, "N", "the most rows to send in all (default: 1000000)", _OF_A_TABLE)
    retries: int | None = option(
        WHOLE_NUMBER, "N", "how often a failed request is sent again (default: 5)", _OF_A_TABLE
    )
    send_rows: bool = option(SWITCH, "", "agree to send patients' rows off this machine", _OF_A_TABLE)
