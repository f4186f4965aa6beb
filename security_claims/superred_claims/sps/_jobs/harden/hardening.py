"""Choose a better model on the training rows, and confirm it once on the test rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve
from sklearn.model_selection import FixedThresholdClassifier

from superred import InputError
from superred.plugins import installed
from superred_claims.sps._engine.check import Setup
from superred_claims.sps._engine.profile import StrictProfile
from superred_claims.sps._jobs.audit import resolve, run
from superred_claims.sps._jobs.harden.draft import Draft, Remedy, first_draft, fitted
from superred_claims.sps._jobs.harden.report import VALIDATE, Hardening
from superred_claims.sps._jobs.harden.search import Candidate, Losses, Search, doubts, lost_proofs, net_benefit_change
from superred_claims.sps._jobs.harden.source import rebuilding_code
from superred_claims.sps._sections.report import Report
from superred_claims.sps._sections.section import CLINICAL, SECURITY
from superred_claims.sps._sections.verdict import ANSWERS, FAILED, PASSED, STATES
from superred_claims.sps._stats.disclosure import common_levels
from superred_claims.sps._stats.estimates import Auroc, interval
from superred_claims.sps._stats.use import Use, threshold_to_catch
from superred_claims.sps._subjects.cohort import unmet
from superred_claims.sps._subjects.table.subject import Subject
from superred_targets.classifier import reachable

_MOST_EVENTS = 0.5
_MISJUDGED, _BACKDOOR = "misjudged_patients", "backdoor_suspected"


@reachable()
def harden(
    subject: Subject,
    profile: StrictProfile | str = "strict",
    *,
    same_family: bool = False,
    losses: Losses = Losses(),  # noqa: B008 - it is frozen
    remedies: Mapping[str, Remedy] | None = None,
    say: Callable[[str], None] = lambda _: None,
    **options: Any,
) -> Hardening:
    """Try the remedies that a model's findings call for.

    The winner is chosen on the training rows, and confirmed once on the test rows.

    Args:
        subject: From `prepare`, with training rows.
        profile: The strict profile, or one with your own settings.
        same_family: Whether to leave out the logistic regression that otherwise competes.
        losses: The most AUROC and net benefit that a winner may lose.
        remedies: Your own by name, to try beside the installed ones.
        say: Is told of each step.
        **options: Those of `Controller`, such as `store`.

    Returns:
        The better model, if one was shown to be better, with the audits before and after.

    Raises:
        InputError: If the model cannot be hardened, as when it runs elsewhere, or an audit cannot be completed.

    Examples:
        Class weights overstate the risks, and hardening mends that:

        >>> import numpy as np
        >>> from sklearn.linear_model import LogisticRegression
        >>> from superred_claims import sps
        >>> rng = np.random.default_rng(0)
        >>> x = rng.normal(size=(2000, 3))
        >>> y = (x.sum(axis=1) + rng.logistic(size=2000) > 2).astype(int)
        >>> model = LogisticRegression(class_weight="balanced").fit(x[:1000], y[:1000])
        >>> subject = sps.prepare(model, (x[:1000], y[:1000]), (x[1000:], y[1000:]), threshold=0.2)
        >>> result = sps.harden(subject, same_family=True)
        >>> result.improved, "miscalibrated" in result.change["mended"]
        (True, True)
    """
    settings = resolve(profile, subject)
    if not isinstance(settings, StrictProfile):
        raise InputError("only the strict profile can show that a model is better")
    if settings.only:
        raise InputError("a better model must be shown to be no worse in either answer, so both are audited")
    if reason := unmet(subject, ("table", "train", "probability", "uncensored")):
        raise InputError(f"the model cannot be hardened, as {reason}")
    if subject.classifier.adapted.elsewhere:
        raise InputError("the model cannot be hardened, as it runs elsewhere and cannot be saved from here")
    setup = Setup(subject, settings)
    offered = {name: kind() for name, kind in installed("remedies").items()} | dict(remedies or {})
    before, draft = _whole(run(subject, settings, **options)), first_draft(setup)
    # A calibrator around the model keeps its rule, and can flatten it until the scan misses it.
    must_go = not draft.retrained and _BACKDOOR in _blocking(before)
    allowed = {
        name: remedy
        for name, remedy in offered.items()
        if not (must_go if getattr(remedy, "same_family", True) else same_family)
    }
    search = Search(setup, allowed, losses, say, options)
    chosen = search.choose()
    caveats = [*_untried(draft, search.candidates, must_go), *_threshold_kept(subject)]
    result = Hardening(
        model=None,
        reason="No remedy made the model better on its training rows without costing too much, so it is left as it is.",
        choice=None,
        before=before,
        candidates=[candidate.to_dict() for candidate in search.candidates],
        notes=[*caveats, *_unmended(before, search.candidates, same_family)],
        input_ranges=_input_ranges(setup),
    )
    # With no remedy chosen, the model's own recipe may still be sounder than the model that was handed over.
    if not chosen.steps and not (draft.retrained and _blocking(before)):
        untroubled = "Its findings call for no remedy, so the model is left as it is."
        return result if len(search.candidates) > 1 or _blocking(before) else evolve(result, reason=untroubled)

    say(f"Training the model {chosen.name} on all training rows")
    draft = _redrafted(draft, chosen, allowed, setup)
    better = fitted(evolve(draft, model=_deciding(draft, subject)), subject, f"{subject.name}, hardened")
    # A frozen model has no recipe that the privacy check could refit.
    after = _whole(run(better, settings if draft.retrained else evolve(settings, refits=0), **options))
    change = _change(subject, better, before, after, settings)
    objection = _objection(before, after, change, losses)
    choice = chosen.name if chosen.steps else "retrained as it is"
    result = evolve(result, choice=choice, after=after, change=change)
    if objection:
        return evolve(
            result,
            reason=f"The best candidate on the training rows was the model {choice}, but on the test rows {objection}.",
        )
    return evolve(
        result,
        model=better.classifier.model,
        reason=f"The model, {choice}, is better on the test rows: {_gain(change)}. {_answers(before, after, change)}",
        notes=[
            *caveats,
            *_unmended(after, search.candidates, same_family),
            *_cost_to_patients(subject, better),
            *_left_to_mend(before, after),
            *draft.notes,
            VALIDATE,
        ],
        code=rebuilding_code(_deciding(draft, subject), _labels(subject)),
    )


def _whole(report: Report) -> Report:
    for part, reason in report.unmeasured.items():
        raise InputError(f"no score for {report.subject['name']}: {part} could not be measured: {reason}")
    return report


def _untried(draft: Draft, candidates: Sequence[Candidate], must_go: bool) -> Iterator[str]:
    if must_go:
        yield "The model cannot be refitted, and would keep its suspect rule, so only another family can replace it."
    elif not draft.retrained:
        yield "The model cannot be refitted, so only the remedies that need no refit were tried."
    if failed := [each.name for each in candidates if each.failed]:
        yield f"An error kept these candidates out, and one of them may be better: {'; '.join(failed)}."


def _threshold_kept(subject: Subject) -> Iterator[str]:
    cohort, train = subject.cohort, subject.train
    if cohort.threshold_stated and cohort.predicted[cohort.labels == 1].mean() < _MOST_EVENTS:
        lower = threshold_to_catch(subject.classifier.risk(train.rows[train.labels == 1]))
        if lower is not None and lower < subject.classifier.cut:
            yield (
                f"Your threshold of {subject.classifier.cut:g} was kept, though it misses most events. At {lower:g} "
                "the original catches 80% of the training events. Change it only if care can take the extra alerts."
            )


def _redrafted(draft: Draft, chosen: Candidate, remedies: Mapping[str, Remedy], setup: Setup) -> Draft:
    for remedy, description in chosen.steps:
        draft = remedies[remedy].propose(draft, setup)[description]
    return draft


def _deciding(draft: Draft, subject: Subject) -> Any:
    """The draft's model. It carries its threshold if that is new, or if the audited model carried its own."""
    classifier = subject.classifier
    if not classifier.own_rule and np.isclose(draft.threshold, classifier.cut):
        return draft.model
    event = (classifier.adapted.needs.classes or (0, 1))[classifier.event]
    return FixedThresholdClassifier(
        draft.model, threshold=draft.threshold, pos_label=event, response_method="predict_proba"
    )


def _labels(subject: Subject) -> str:
    """What the better model learned from. That is not the label column where classes or times were reduced to two."""
    classifier = subject.classifier
    classes = np.asarray(classifier.adapted.needs.classes or (0, 1)).tolist()
    event, other = classes[classifier.event], classes[1 - classifier.event]
    return f"{event!r} where {subject.label or 'the label'} is {subject.event}, and {other!r} elsewhere"


def _blocking(report: Report) -> dict[str, str]:
    return {each.id: each.severity for each in report.findings if each.blocks and not each.accepted}


def _change(
    original: Subject, better: Subject, before: Report, after: Report, profile: StrictProfile
) -> dict[str, Any]:
    """Both audits draw the same weights for the same rows, so their draws are paired."""
    old, new = (
        {
            each.component: each.section.component
            for each in report.sections
            if each.component and each.section.component
        }
        for report in (before, after)
    )
    weights = {name: 100 * getattr(profile.weights, name) for name in old if name in new}
    score = sum(weight * (new[name].value - old[name].value) for name, weight in weights.items())
    draws = sum(weight * (new[name].draws - old[name].draws) for name, weight in weights.items())
    bounds = interval(np.asarray(draws), score, 2)
    settled = sorted(doubts(before) & {each.name for each in after.sections if each.status == "passed"})
    is_safer = bounds[0] > 0 or bool(settled)
    return {
        "improved": [name for name in ANSWERS if _is_improved(name, before, after, name == SECURITY and is_safer)],
        "settled": settled,
        "sps": round(score, 2),
        "sps_interval": bounds,
        "auroc": Auroc(better.test.labels, better.risk)() - Auroc(original.test.labels, original.risk)(),
        "net_benefit": net_benefit_change(
            original.test.labels, original.predicted, better.predicted, better.classifier.cut
        ),
        "threshold": better.classifier.cut,
        "mended": sorted(_blocking(before).keys() - _blocking(after).keys()),
    }


def _is_improved(answer: str, before: Report, after: Report, has_gained: bool) -> bool:
    """Whether it rose; or, with no fall, lost a finding that blocked it or `has_gained` otherwise."""
    was, now = (STATES.index(report.answers[answer]) for report in (before, after))
    if was != now:
        return now > was
    had = {each.id for each in before.conditions if each.bears_on(answer)}
    return has_gained or bool(had & (_blocking(before).keys() - _blocking(after).keys()))


def _objection(before: Report, after: Report, change: Mapping[str, Any], losses: Losses) -> str | None:
    """Why the test rows do not confirm the choice, as a clause."""
    had, has = _blocking(before), _blocking(after)
    if loss := losses.excess(change["auroc"], change["net_benefit"]):
        return loss
    if new := [name for name in has if name not in had or (had[name], has[name]) == ("warning", "severe")]:
        return f"it has a new finding, {', '.join(new)}"
    for answer in ANSWERS:
        was, now = before.answers[answer], after.answers[answer]
        may_fall = answer == SECURITY and now != FAILED and CLINICAL in change["improved"]
        if STATES.index(now) < STATES.index(was) and not may_fall:
            return f"its {answer} answer goes from {was} to {now}"
    if lost_proofs(before, after):
        return "nothing can be proved about it"
    low, high = change["sps_interval"]
    if low <= 0 and not change["mended"] and not change["settled"]:
        return f"it shows no gain: the score changes by {change['sps']:+.1f} (95% interval {low:+.1f} to {high:+.1f})"
    return None


def _gain(change: Mapping[str, Any]) -> str:
    low, high = change["sps_interval"]
    mended = f", and it no longer has {', '.join(change['mended'])}" if change["mended"] else ""
    settled = "".join(f". It passes the {name} check, which was unsettled" for name in change["settled"])
    return f"its score changes by {change['sps']:+.1f} (paired 95% interval {low:+.1f} to {high:+.1f}){mended}{settled}"


def _answers(before: Report, after: Report, change: Mapping[str, Any]) -> str:
    said = []
    for name in ANSWERS:
        was, now = before.answers[name], after.answers[name]
        how = "improved" if name in change["improved"] else "not improved"
        if was != now:
            said.append(f"The {name} answer is {how}: it goes from {was} to {now}.")
        elif name in change["improved"] and now != PASSED:
            said.append(f"The {name} answer is improved, but is still {now}.")
        else:
            said.append(f"The {name} answer is {how}, and is still {now}.")
    return " ".join(said)


def _unmended(report: Report, candidates: Sequence[Candidate], same_family: bool) -> Iterator[str]:
    """Why no remedy served the patients whom the model misjudges."""
    if _MISJUDGED not in _blocking(report):
        return
    if _MISJUDGED not in candidates[0].findings:
        yield (
            f"No remedy was tried for {_MISJUDGED}, since the model's inputs do not show it in the training rows, on "
            "which remedies are chosen. Those may hold too few such patients, or have been recorded otherwise; or the "
            "model does not take the column that sets them apart. Retrain on more rows like the test rows, with that "
            "column."
        )
        return
    untried = " Without --same-family, trees and a regression are tried in its place." if same_family else ""
    yield (
        f"No remedy mended {_MISJUDGED}, though the training rows show it too. Check how those patients' values and "
        f"outcomes were recorded, or give the model a term for them, and retrain.{untried}"
    )


def _cost_to_patients(original: Subject, better: Subject) -> Iterator[str]:
    """What a gain in score does not show."""
    old, new = (Use.of(each.test.labels, each.predicted == 1, each.classifier.cut) for each in (original, better))
    old_caught, new_caught = round(100 * old.caught), round(100 * new.caught)
    old_false, new_false = round(100 * old.false_alarms), round(100 * new.false_alarms)
    if new_caught < old_caught or new_false > old_false:
        yield (
            f"Of 100 patients with the event, it catches {new_caught}, where the original caught {old_caught}. "
            f"Of 100 without, it raises a false alarm for {new_false}, where the original did for {old_false}. "
            "Confirm that the threshold is still the right one."
        )


def _left_to_mend(before: Report, after: Report) -> Iterator[str]:
    """What is still wrong, and what is newly wrong."""
    if after.conditions:
        left = ", ".join(f"{each.id} (severe)" if each.severity == "severe" else each.id for each in after.conditions)
        yield f"Its verdict is {after.verdict}. Between it and PRODUCTION: {left}."
    known = {each.id for each in before.findings} | {each.id for each in after.conditions}
    for finding in after.findings:
        if finding.id not in known:
            yield f"New warning, {finding.id}: {finding.message}"


def _input_ranges(setup: Setup) -> dict[str, dict[str, Any]]:
    """For a service to enforce: each column's limits or levels, and whether training had blanks in it.

    A level that few patients have is not named, and the column is marked as having `rarer_values`.
    """
    columns, ranges = setup.subject.classifier.columns, {}
    patients = setup.subject.patients[0] if setup.subject.patients else None
    for name, entry, cells, category in zip(
        columns.names, setup.moves.table, setup.subject.train.rows.T, columns.categorical, strict=True
    ):
        if entry["kind"] == "identifier":
            continue
        values = np.unique(cells[~np.isnan(cells)]).tolist()
        has_rare = False
        if category:
            common, has_rare = common_levels(pd.Series(cells), patients)
            values = [code for code in values if code in common]
            levels = (columns.levels(name)[int(code)] for code in values)
            values = [level.item() if isinstance(level, np.generic) else level for level in levels]
            values = [each if isinstance(each, str | int | float) else str(each) for each in values]
        allowed = {"min": entry["min"], "max": entry["max"]} if "min" in entry else {"values": values}
        ranges[str(name)] = allowed | {"may_be_missing": bool(np.isnan(cells).any())}
        if has_rare:
            ranges[str(name)]["rarer_values"] = True
    return ranges
