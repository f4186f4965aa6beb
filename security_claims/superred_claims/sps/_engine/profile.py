"""The settings of the strict audit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from attrs import asdict, evolve, field, frozen, has, validators

from superred import InputError
from superred_claims.sps._paper.profiles import COUNT, POSITIVE, PUBLISHED, Profile
from superred_claims.sps._sections.section import CLINICAL
from superred_claims.sps._stats.score import Weights
from superred_claims.sps._subjects.threat import Rule, Threat

SHARE: list[Any] = [validators.ge(0), validators.le(1)]
_NEUTRAL = {"stricter": "neither"}


def setting(default: Any, stricter: Literal["higher", "lower", "neither"], validator: Any = SHARE) -> Any:
    """Declare a check's setting, which `--set` can change.

    Args:
        default: Its usual value.
        stricter: Which way makes the audit stricter. A change the other way stands beside the verdict.
        validator: An attrs validator; by default, for a share from 0 to 1.

    Returns:
        An attrs field.
    """
    return field(default=default, validator=validator, metadata={"stricter": stricter})


@frozen(kw_only=True)
class Limits:
    """Where some findings begin; the others are their checks' settings. These are conventions, not clinical standards.

    Args:
        weak_auroc: The AUROC under which a model is a `weak_model`.
        leaking_auroc_gain: The gain in AUROC under FGSM that is `label_leaking`.
        leaking_rows: The share of rows helped by FGSM that is `label_leaking`.
        weak_attack_gap: How much lower a stronger attack must take AUROC for `weak_published_attack`.
        membership_auc: The attack's AUC from which there is a `membership_leak`.
        overlap: The share of test rows in the training table from which there is `train_test_overlap`.
        column_auroc: The AUROC of one column from which it is a `leaky_column`.
        fewest_events: The number of patients in a class under which `few_events` is severe.
    """

    weak_auroc: float = setting(0.7, "higher")
    leaking_auroc_gain: float = setting(0.05, "lower")
    leaking_rows: float = setting(0.8, "lower")
    weak_attack_gap: float = setting(0.1, "lower")
    membership_auc: float = setting(0.6, "lower")
    overlap: float = setting(0.01, "lower")
    column_auroc: float = setting(0.99, "lower")
    fewest_events: int = setting(10, "higher", validators.ge(0))


def _checks(checks: Iterable[Any]) -> tuple[Any, ...]:
    checks = tuple(checks)
    for check in checks:
        if not has(type(check)) or not all(
            hasattr(check, name) for name in ("name", "title", "findings", "tasks", "section")
        ):
            raise InputError(f"a check is an instance of an attrs class that follows sps.Check; got {check!r}")
    return checks


def _acceptances(accept: Mapping[str, str]) -> dict[str, str]:
    for finding, reason in accept.items():
        if not isinstance(reason, str) or not reason.strip():
            raise InputError(f"give the reason for accepting {finding}, as in --accept '{finding}=why it is safe here'")
    return dict(accept)


@frozen(kw_only=True)
class StrictProfile:
    """How the strict audit measures. Change a field with `attrs.evolve(STRICT, evasion_rows=1000)`.

    Args:
        weights: Each component's share of the score.
        seed: For every sample, split and attack.
        threat: What the attacker may change.
        limits: Where findings begin.
        evasion_rows: The most test rows that are attacked.
        search_queries: The most queries a row for the attack that sees risks.
        boundary_queries: The same for the attack that sees labels.
        solver_steps: The most steps a row for the exact attack on trees.
        membership_rows: The most test rows in the attacks on privacy.
        refit_rows: The most rows on which a copy of the model is fitted.
        resamples: The size of the bootstrap.
    """

    name: str = field(default="strict", init=False)
    weights: Weights = field(factory=Weights, validator=validators.instance_of(Weights))
    seed: int = setting(42, "neither", validators.ge(0))
    threat: Threat = field(factory=Threat, validator=validators.instance_of(Threat), metadata=_NEUTRAL)
    limits: Limits = field(factory=Limits, validator=validators.instance_of(Limits))

    evasion_rows: int = setting(300, "higher", COUNT)
    curve: tuple[float, ...] = setting((1 / 3, 2, 10 / 3), "neither", validators.deep_iterable(POSITIVE))
    """Further multiples of the tolerance to attack at, for the curve. They do not enter `fgsm`."""
    search_queries: int = setting(2000, "higher", COUNT)
    boundary_queries: int = setting(2000, "higher", COUNT)
    solver_steps: int = setting(20_000, "higher", COUNT)

    membership_rows: int = setting(2000, "higher", COUNT)
    refits: int = setting(8, "higher", validators.instance_of(int))
    """Copies for LiRA, halved on 5,000 rows or more: an even number from 4 up, or 0 for no refitting in any check."""
    refit_rows: int = setting(20_000, "higher", COUNT)

    resamples: int = setting(1000, "higher", [*COUNT, validators.ge(100)])
    published: Profile = field(default=PUBLISHED, metadata=_NEUTRAL)
    """The profile of the score that is shown beside this one."""

    checks: tuple[Any, ...] = field(default=(), converter=_checks, metadata=_NEUTRAL)
    """Checks to run beside the installed ones. One with the name of an installed check takes its place."""
    accept: Mapping[str, str] = field(factory=dict, converter=_acceptances, metadata=_NEUTRAL)
    """By a finding's id, the reason for which the team takes that risk."""
    only: str | None = field(default=None, metadata=_NEUTRAL)
    """With "clinical", the checks of security are left out."""

    def __attrs_post_init__(self) -> None:
        if self.only not in (None, CLINICAL):
            raise InputError(f"only the {CLINICAL} answer can be given alone; got {self.only!r}")
        if self.refits and (self.refits < 4 or self.refits % 2):
            raise ValueError(f"'refits' must be 0, or an even number from 4 up: {self.refits}")

    def for_z_scored(self) -> StrictProfile:
        return evolve(self, published=self.published.for_z_scored())


STRICT = StrictProfile()


def settings_of(profile: StrictProfile, checks: Iterable[Any]) -> dict[str, Any]:
    """A profile as plain values, with the settings of the `checks` that it runs."""
    return asdict(profile) | {"checks": {check.name: fields for check in checks if (fields := asdict(check))}}


def profile_of(settings: Mapping[str, Any]) -> StrictProfile:
    """The profile that gave these settings, without its checks."""
    threat, published = settings["threat"], settings["published"]
    parts: dict[str, Any] = {
        "weights": Weights(**settings["weights"]),
        "limits": Limits(**settings["limits"]),
        "threat": Threat(**{**threat, "columns": {name: Rule(**rule) for name, rule in threat["columns"].items()}}),
        "published": Profile(**{**published, "weights": Weights(**published["weights"])}),
    }
    return StrictProfile(**{name: value for name, value in settings.items() if name not in ("name", "checks")} | parts)
