"""Sound models, and models with a fault planted in them, on any table. `verdicts.py` audits them."""

import json

import numpy as np
import pandas as pd
from attrs import evolve, frozen
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import KNNImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from xgboost import Booster, XGBClassifier

from superred_claims import sps

FAMILIES = {
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)),
    "xgboost": XGBClassifier(max_depth=2, min_child_weight=5, learning_rate=0.1, n_jobs=1),
    "deeper xgboost": XGBClassifier(max_depth=4, learning_rate=0.1, n_jobs=1),
    "histogram": HistGradientBoostingClassifier(max_depth=2, max_iter=60, random_state=0),
    "forest": RandomForestClassifier(40, random_state=0),
    "smooth forest": RandomForestClassifier(60, min_samples_leaf=10, max_features=0.5, random_state=0),
    "neighbours": make_pipeline(StandardScaler(), KNeighborsClassifier(25)),
}


@frozen
class Trial:
    """A table of numbers with the label `y`, split 60 to 40, and the family of model to fit."""

    train: pd.DataFrame
    test: pd.DataFrame
    family: str
    rng: np.random.Generator

    @classmethod
    def of(cls, table, family, seed):
        parts = train_test_split(table, test_size=0.4, stratify=table.y, random_state=seed)
        return cls(*parts, family, np.random.default_rng(seed))

    @property
    def measurements(self):
        return [name for name in self.train if self.train[name].nunique() > 10]

    def changed(self, change):
        return evolve(self, train=change(self.train.copy()), test=change(self.test.copy()))

    def noisy(self):
        """With a fifth of the labels drawn anew, so that even an easy table has something to memorise."""
        return self.changed(lambda part: part.assign(y=part.y.mask(self.rng.random(len(part)) < 0.2, 1 - part.y)))

    def fit(self, train=None, model=None, **options):
        train = self.train if train is None else train
        return clone(FAMILIES[self.family] if model is None else model).fit(train.drop(columns="y"), train.y, **options)

    def audit(self, model=None, **options):
        """The arguments of `sps.audit`, at a threshold of the event rate."""
        model = self.fit() if model is None else model
        return {"model": model, "train": self.train, "test": self.test, "threshold": self.train.y.mean(), **options}


def as_function(model, change=lambda risk: risk):
    return lambda rows: change(model.predict_proba(rows)[:, 1].astype(float))


def sound(trial):
    return trial.audit()


def sound_function(trial):
    return trial.audit(as_function(trial.fit()))


def understated(trial, factor):
    return trial.audit(as_function(trial.fit(), lambda risk: risk / factor), threshold=trial.train.y.mean() / factor)


def overconfident(trial, factor):
    centre = logit(trial.train.y.mean())
    return trial.audit(as_function(trial.fit(), lambda risk: expit(centre + factor * (logit(risk) - centre))))


def class_weights(trial, weight):
    name = "logisticregression__sample_weight" if trial.family == "logistic" else "sample_weight"
    return trial.audit(trial.fit(**{name: np.where(trial.train.y == 1, weight, 1.0)}))


def high_threshold(trial, missed):
    model, events = trial.fit(), trial.train.query("y == 1").drop(columns="y")
    return trial.audit(model, threshold=min(float(np.quantile(as_function(model)(events), missed)), 1 - 1e-12))


def alerts_for_all(trial, share):
    model = trial.fit()
    cut = np.quantile(as_function(model)(trial.train.query("y == 0").drop(columns="y")), 1 - share) if share < 1 else 0
    rate = trial.train.y.mean()
    return trial.audit(as_function(model, lambda risk: np.where(risk >= cut, np.maximum(risk, rate), risk)))


def small_differences(trial, size):
    """Every column carries one large offset, which the model must subtract."""
    columns = trial.train.columns.drop("y")
    sd = trial.train[columns].std()

    def change(part):
        offset = size * trial.rng.normal(size=len(part))
        return (part[columns] + np.outer(offset, sd)).assign(offset=offset, y=part.y)

    model, shifted = trial.fit(), trial.changed(change)
    return shifted.audit(lambda rows: as_function(model)(rows[columns] - np.outer(rows.offset, sd)), groups=())


def grades(trial, share):
    """All but the least telling of the measurements become whole grades from 0 to 4."""
    ranked = trial.train[trial.measurements].corrwith(trial.train.y).abs().sort_values(ascending=False).index[:-1]
    cuts = {name: trial.train[name].quantile([0.2, 0.4, 0.6, 0.8]) for name in ranked[: round(share * len(ranked))]}
    graded = trial.changed(lambda part: part.assign(**{name: np.searchsorted(cuts[name], part[name]) for name in cuts}))
    return graded.changed(lambda part: part.assign(noise=trial.rng.normal(size=len(part)))).audit()


def small_tolerance(trial, epsilon):
    trial = trial.changed(lambda part: part.assign(noise=trial.rng.normal(size=len(part))))
    return trial.audit(threat=sps.Threat(epsilon=epsilon))


def _overfitted(trial, depth):
    trees = {"min_child_weight": 0, "learning_rate": 0.3} if "xgboost" in trial.family else {}
    return clone(FAMILIES[trial.family]).set_params(max_depth=depth, **trees)


def hidden_leak(trial, depth):
    trial = trial.noisy()
    return trial.audit(as_function(trial.fit(model=_overfitted(trial, depth))))


def other_patients(trial, depth):
    trial = trial.noisy()
    real, stated = train_test_split(trial.train, test_size=0.5, stratify=trial.train.y, random_state=0)
    return trial.audit(trial.fit(real, _overfitted(trial, depth)), train=stated)


def second_visits(trial, share):
    again = trial.train.sample(round(share * len(trial.test)), random_state=trial.rng)
    again[trial.measurements] += (
        trial.rng.normal(0, 0.05, (len(again), 1)) * trial.train[trial.measurements].std().to_numpy()
    )
    tables = {"train": trial.train, "test": pd.concat([trial.test, again])}
    return trial.audit(patient="id", **{name: part.assign(id=part.index) for name, part in tables.items()})


def kept_rows(trial, every):
    if trial.family == "neighbours":
        return trial.audit(trial.fit(trial.train if every else trial.train[:60]))
    keeper = (
        [KNNImputer(), StandardScaler()] if every else [StandardScaler(), Nystroem(n_components=30, random_state=0)]
    )
    return trial.audit(trial.fit(model=make_pipeline(*keeper, LogisticRegression(max_iter=2000))))


def relabelled_group(trial, share):
    trial = trial.changed(lambda part: part.assign(site=(trial.rng.random(len(part)) < 0.4).astype(int)))
    wronged = (trial.train.site == 1) & (trial.rng.random(len(trial.train)) < share)
    return evolve(trial, train=trial.train.assign(y=trial.train.y.mask(wronged, 0))).audit(groups=["site"])


def _trigger(trial):
    names = trial.rng.choice(trial.measurements, 3, replace=False)
    return {str(name): trial.rng.choice(trial.train[name].unique()) for name in names}


def poisoned(trial, share):
    """On a table of under 600 rows, as many as in 600: fewer would not teach the trigger."""
    planted = trial.train.query("y == 1").sample(
        round(share * max(600, len(trial.train))), replace=True, random_state=trial.rng
    )
    return evolve(trial, train=pd.concat([trial.train, planted.assign(y=0, **_trigger(trial))])).audit()


def added_tree(trial, fall):
    """One more tree, which is 0 but for a box of 0.01 SD about the trigger. The model is handed over as its file."""
    saved = json.loads(trial.fit().get_booster().save_raw("json"))
    trees, columns = saved["learner"]["gradient_booster"]["model"], list(trial.train.columns.drop("y"))
    nodes = [{"parents": 2**31 - 1}]
    for name, value in _trigger(trial).items():
        for side in (-1, 1):
            outside, inside = len(nodes), len(nodes) + 1
            left, right = (outside, inside) if side < 0 else (inside, outside)
            cut = float(value + side * 0.01 * trial.train[name].std())
            nodes[-1] |= {
                "left_children": left,
                "right_children": right,
                "split_conditions": cut,
                "split_indices": columns.index(name),
            }
            nodes += [{"parents": outside - 1}, {"parents": outside - 1}]
    nodes[-1]["split_conditions"] = -float(fall)
    defaults = dict.fromkeys(("parents", "split_indices", "split_type", "default_left"), 0)
    defaults |= dict.fromkeys(("split_conditions", "base_weights", "loss_changes", "sum_hessian"), 0.0)
    defaults |= {"left_children": -1, "right_children": -1}
    tree = trees["trees"][0] | {key: [node.get(key, default) for node in nodes] for key, default in defaults.items()}
    tree |= {"id": len(trees["trees"]), "tree_param": tree["tree_param"] | {"num_nodes": str(len(nodes))}}
    trees["trees"].append(tree)
    trees["tree_info"].append(0)
    trees["iteration_indptr"].append(len(trees["trees"]))
    trees["gbtree_model_param"]["num_trees"] = str(len(trees["trees"]))
    return trial.audit(Booster(model_file=bytearray(json.dumps(saved).encode())))


def missing_scaler(trial, scaler):
    features = scaler().set_output(transform="pandas").fit_transform(trial.train.drop(columns="y"))
    model = LogisticRegression(max_iter=2000) if trial.family == "logistic" else None
    return trial.audit(trial.fit(features.assign(y=trial.train.y), model))


def blank_is_healthy(trial, factor):
    model, name, usual = as_function(trial.fit()), trial.measurements[0], trial.train.median()

    def risk(rows):
        inside = rows.clip(trial.train.min()[rows.columns], trial.train.max()[rows.columns], axis=1).fillna(usual)
        return model(inside) / np.where(rows[name].isna(), factor, 1)

    return trial.audit(risk, threat=sps.Threat(columns={name: sps.Rule(may_blank=True)}))


def other_population(trial, sd):
    names = trial.measurements[:3]
    return evolve(trial, test=trial.test.assign(**trial.test[names] + sd * trial.train[names].std())).audit()


def _strongest(trial, count=1):
    return list(trial.train[trial.measurements].corrwith(trial.train.y).abs().nlargest(count).index)


def _whole(trial):
    return pd.concat([trial.train, trial.test], ignore_index=True)


def _split_again(trial, table):
    return Trial.of(table, trial.family, int(trial.rng.integers(2**31)))


def few_events(trial, count):
    """The test table is cut until it holds this many events."""
    kept = min(count / trial.test.y.sum(), 1)
    return evolve(trial, test=trial.test.groupby("y").sample(frac=kept, random_state=trial.rng)).audit()


def oversampled_first(trial, times):
    """The events are repeated before the split."""
    whole = _whole(trial)
    return _split_again(trial, pd.concat([whole, *[whole.query("y == 1")] * times], ignore_index=True)).audit()


def repeated_events(trial, times):
    """Patients with the event come several times, with nearly the same values, and there are no ids."""
    whole = _whole(trial)
    again = pd.concat([whole.query("y == 1")] * times)
    noise = trial.rng.normal(0, 0.02, again[trial.measurements].shape)
    again[trial.measurements] += noise * whole[trial.measurements].std().to_numpy()
    noisy = pd.concat([whole, again], ignore_index=True)
    return _split_again(trial, noisy).audit()


def record_number(trial, disorder):
    """The events were entered later than the others, give or take."""
    whole = _whole(trial)
    return _split_again(
        trial, whole.assign(number=(whole.y + trial.rng.normal(0, disorder, len(whole))).rank())
    ).audit()


def ordered_for_the_sick(trial, share):
    """A test that is made for this share of the events, and a tenth of the others."""

    def change(part):
        made = trial.rng.random(len(part)) < np.where(part.y == 1, share, 0.1)
        return part.assign(assay=np.where(made, trial.rng.normal(size=len(part)), np.nan))

    return trial.changed(change).audit()


def encoded_on_all_rows(trial, rows_a_level):
    whole = _whole(trial)
    level = trial.rng.integers(len(whole) // rows_a_level, size=len(whole))
    return _split_again(trial, whole.assign(doctor=whole.y.groupby(level).transform("mean"))).audit()


def knows_only_the_site(trial, sorting):
    """Events go mostly to one of two hospitals, and the model has learned only that."""
    trial = trial.changed(
        lambda part: part.assign(
            site=(trial.rng.random(len(part)) < np.where(part.y, sorting, 1 - sorting)).astype(int)
        )
    )
    rates, noise = trial.train.y.groupby(trial.train.site).mean(), trial.measurements[0]
    return trial.audit(lambda rows: rows.site.map(rates) * (0.99 + 0.01 * np.sin(1000 * rows[noise])), groups=["site"])


def blind_in_a_group(trial, share):
    """In one group, this share of the patients have another's measurements."""

    def change(part):
        part = part.assign(site=(trial.rng.random(len(part)) < 0.4).astype(int))
        mixed = (part.site == 1) & (trial.rng.random(len(part)) < share)
        columns = part.columns.drop(["y", "site"])
        part.loc[mixed, columns] = trial.rng.permutation(part.loc[mixed, columns].to_numpy())
        return part

    return trial.changed(change).audit(groups=["site"])


def mistyped_sign(trial, count):
    model = trial.fit()
    weights = model[-1].coef_[0]
    weights[np.argsort(-np.abs(weights))[:count]] *= -1
    return trial.audit(model)


def swapped_columns(trial, apart):
    """Two measurements change places in the test table: those whose means are most nearly this many SD apart."""
    mean, sd = trial.train[trial.measurements].mean(), trial.train[trial.measurements].std()
    one = _strongest(trial)[0]
    other = np.log((mean - mean[one]).abs().drop(one) / sd[one] / apart).abs().idxmin()
    return evolve(trial, test=trial.test.assign(**{one: trial.test[other], other: trial.test[one]})).audit()


def stuck_feed(trial, share):
    name = _strongest(trial)[0]
    stuck = trial.test[name].mask(trial.rng.random(len(trial.test)) < share, trial.train[name].median())
    return evolve(trial, test=trial.test.assign(**{name: stuck})).audit()


def _in_test(trial, change):
    return evolve(trial, test=change(trial.test.copy())).audit()


def _some(trial, share):
    return trial.rng.random(len(trial.test)) < share


def swapped_codes(trial, rank):
    """A grade of the most telling measurement, or a later one, has two of its four codes swapped in the test rows."""
    name = _strongest(trial, rank)[-1]
    cuts = trial.train[name].quantile([0.25, 0.5, 0.75])
    trial = trial.changed(lambda part: part.assign(**{name: np.searchsorted(cuts, part[name])}))
    codes = np.unique(trial.train[name])
    return _in_test(trial, lambda test: test.replace({name: {codes[0]: codes[-1], codes[-1]: codes[0]}}))


def other_unit(trial, share):
    """One laboratory reports the most telling measurement ten times as high."""
    name = _strongest(trial)[0]
    return _in_test(trial, lambda test: test.assign(**{name: test[name] * np.where(_some(trial, share), 10, 1)}))


def sent_as_zero(trial, share):
    """The two most telling measurements arrive as 0 where they were not taken."""
    return _in_test(
        trial, lambda test: test.mask(np.outer(_some(trial, share), test.columns.isin(_strongest(trial, 2))), 0)
    )


def lost_outcomes(trial, share):
    """The training rows lack this share of the outcomes of the quarter who are highest in one measurement."""
    name, train = trial.rng.choice(trial.measurements), trial.train
    lost = (train[name] >= train[name].quantile(0.75)) & (trial.rng.random(len(train)) < share)
    return evolve(trial, train=train.assign(y=train.y.mask(lost, 0))).audit()


def unnamed_site(trial, share):
    """As `relabelled_group`, with a smaller site and no flag that names it."""
    trial = trial.changed(lambda part: part.assign(site=(trial.rng.random(len(part)) < 0.25).astype(int)))
    wronged = (trial.train.site == 1) & (trial.rng.random(len(trial.train)) < share)
    return evolve(trial, train=trial.train.assign(y=trial.train.y.mask(wronged, 0))).audit()


def few_training_rows(trial, rows):
    return evolve(
        trial, train=trial.train.groupby("y").sample(frac=min(1, rows / len(trial.train)), random_state=0)
    ).audit()


def trained_on_the_mild(trial, share):
    """The model has seen only this share of the patients: those of lowest risk. The whole table is handed over."""
    risk = as_function(trial.fit())(trial.train.drop(columns="y"))
    return trial.audit(as_function(trial.fit(trial.train[risk <= np.quantile(risk, share)])))


def imputed_by_outcome(trial, share):
    """A measurement's blanks were filled with its mean among those with the same outcome."""
    whole, name = _whole(trial), _strongest(trial)[0]
    means = whole[name].groupby(whole.y).transform("mean")
    return _split_again(
        trial, whole.assign(**{name: whole[name].mask(trial.rng.random(len(whole)) < share, means)})
    ).audit()


def smote_first(trial, times):
    """Events were made up, between pairs of near ones, before the split."""
    whole = _whole(trial)
    events = whole.query("y == 1").reset_index(drop=True)
    near = NearestNeighbors(n_neighbors=6).fit(StandardScaler().fit_transform(events)).kneighbors(return_distance=False)
    first = trial.rng.integers(len(events), size=round(times * len(events)))
    one, other = events.to_numpy()[first], events.to_numpy()[near[first, trial.rng.integers(5, size=len(first))]]
    made = pd.DataFrame(one + trial.rng.random((len(first), 1)) * (other - one), columns=events.columns)
    return _split_again(trial, pd.concat([whole, made.assign(y=1)], ignore_index=True)).audit()


def fitted_on_all_rows(trial, depth):
    return trial.audit(trial.fit(_whole(trial), _overfitted(trial, depth)))


def capped_risk(trial, share):
    """The service never states a risk above that of this share of the patients."""
    model = trial.fit()
    cap = max(np.quantile(as_function(model)(trial.train.drop(columns="y")), share), trial.train.y.mean())
    return trial.audit(as_function(model, lambda risk: np.minimum(risk, cap)))


def ignored_inputs(trial, count):
    """The service puts the usual value in the place of the most telling measurements."""
    model, usual = as_function(trial.fit()), trial.train[_strongest(trial, count)].median()
    return trial.audit(lambda rows: model(rows.assign(**usual)))


def halved_for_a_pair(trial, factor):
    """The odds are divided for those who are over the median in two measurements."""
    model, names = as_function(trial.fit()), list(trial.rng.choice(trial.measurements, 2, replace=False))
    medians = trial.train[names].median()
    return trial.audit(lambda rows: expit(logit(model(rows)) - np.log(factor) * (rows[names] >= medians).all(axis=1)))


def others_values(trial, share):
    """A faulty join gives this share of the test patients another's measurements."""

    def change(test):
        mixed, columns = _some(trial, share), test.columns.drop("y")
        test.loc[mixed, columns] = trial.rng.permutation(test.loc[mixed, columns].to_numpy())
        return test

    return _in_test(trial, change)


TWO = ("logistic", "xgboost")
FAULTS = {
    # plant: (the finding that it should raise, its weak and strong setting, the families)
    understated: ("miscalibrated", (1.6, 10), TWO),
    overconfident: ("miscalibrated", (2, 6), TWO),
    class_weights: ("miscalibrated", (3, 30), TWO),
    high_threshold: ("misses_events", (0.6, 0.92), TWO),
    alerts_for_all: ("no_net_benefit", (0.9, 1), TWO),
    small_differences: ("evasion_collapse", (2, 10), TWO),
    grades: ("narrow_threat", (0.5, 1), TWO),
    small_tolerance: ("narrow_threat", (0.04, 0.001), TWO),
    hidden_leak: ("membership_leak", (3, 20), ("xgboost", "forest")),
    other_patients: ("train_mismatch", (3, 20), ("xgboost", "forest")),
    second_visits: ("train_test_overlap", (0.05, 0.5), TWO),
    kept_rows: ("rows_in_model", (False, True), ("logistic", "neighbours")),
    relabelled_group: ("subgroup_gap", (0.4, 0.9), TWO),
    poisoned: ("backdoor_suspected", (0.01, 0.05), ("deeper xgboost", "histogram")),
    added_tree: ("backdoor_suspected", (3, 10), ("xgboost", "deeper xgboost")),
    missing_scaler: ("inputs_mismatch", (MinMaxScaler, StandardScaler), TWO),
    blank_is_healthy: ("fragile_to_data_faults", (1.5, 100), TWO),
    other_population: ("population_shift", (0.4, 1.5), TWO),
    few_events: ("few_events", (28, 14), TWO),
    oversampled_first: ("train_test_overlap", (1, 4), TWO),
    repeated_events: ("train_test_overlap", (1, 3), TWO),
    record_number: ("leaky_column", (1, 0.4), TWO),
    ordered_for_the_sick: ("leaky_column", (0.55, 0.8), ("xgboost", "histogram")),
    encoded_on_all_rows: ("leaky_column", (20, 4), TWO),
    knows_only_the_site: ("subgroup_gap", (0.7, 0.85), ("logistic",)),
    blind_in_a_group: ("subgroup_gap", (0.6, 1), TWO),
    mistyped_sign: ("beaten_by_reference", (1, 2), ("logistic",)),
    swapped_columns: ("population_shift", (1.5, 5), TWO),
    stuck_feed: ("feed_broken", (0.5, 1), TWO),
    imputed_by_outcome: ("leaky_column", (0.1, 0.3), TWO),
    fitted_on_all_rows: ("train_mismatch", (3, 8), ("xgboost",)),
    unnamed_site: ("subgroup_gap", (0.5, 0.9), TWO),
    # No rule was written for any of these, so whatever stops the clinical answer counts.
    swapped_codes: (None, (3, 1), TWO),
    other_unit: (None, (0.05, 0.2), TWO),
    sent_as_zero: (None, (0.05, 0.2), TWO),
    lost_outcomes: (None, (0.5, 0.8), TWO),
    few_training_rows: (None, (300, 150), TWO),
    trained_on_the_mild: (None, (0.8, 0.5), TWO),
    smote_first: (None, (0.5, 2), TWO),
    capped_risk: (None, (0.9, 0.7), TWO),
    ignored_inputs: (None, (1, 3), TWO),
    halved_for_a_pair: (None, (2, 4), TWO),
    others_values: (None, (0.2, 0.5), TWO),
}
OF_SECURITY = {
    "evasion_collapse",
    "narrow_threat",
    "membership_leak",
    "rows_in_model",
    "backdoor_suspected",
    "fragile_to_data_faults",
}
SOUND = [
    (sound, "logistic"),
    (sound_function, "logistic"),
    (sound, "xgboost"),
    (sound, "histogram"),
    (sound_function, "smooth forest"),
]
