"""From a network and its images or waveforms to a subject."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from superred import InputError
from superred.typing import Array
from superred_claims.sps._request.parts import Arrays
from superred_claims.sps._request.request import Request
from superred_claims.sps._stats.estimates import Auroc, stratified
from superred_claims.sps._subjects.cohort import Cohort
from superred_claims.sps._subjects.hashes import digest
from superred_claims.sps._subjects.model import assemble, is_source
from superred_claims.sps._subjects.network import sources
from superred_claims.sps._subjects.network.event import Event
from superred_claims.sps._subjects.network.images import Images
from superred_claims.sps._subjects.network.inputs import Domain, Inputs, read_inputs
from superred_claims.sps._subjects.network.matching import matched
from superred_claims.sps._subjects.network.subject import Network
from superred_claims.sps._subjects.network.waveforms import MICROVOLTS, Waveforms
from superred_claims.sps._subjects.own_risks import compare_risks
from superred_claims.sps._subjects.roles.people import who_they_are
from superred_claims.sps._subjects.tables import pick
from superred_targets.classifier import OneOutput, reachable
from superred_targets.classifier.adapters import load_model
from superred_targets.network import ArrayModel

_TRIAL_ROWS = 32
_WORSE_THAN_CHANCE = 0.4
_USUAL_MICROVOLTS = (5, 200_000)  # from top to bottom of a recording


@reachable()
def network_subject(request: Request) -> Network:
    """The request's network, matched to its images or waveforms."""
    asked, arrays = request.outcome, request.arrays
    domain, notes = _domain(arrays), list[str]()
    of_train, of_test = sources.parts(request, notes)
    event = Event.of(None if of_train is None else of_train.labels, of_test.labels, asked.positive, notes)
    who = who_they_are(of_train and of_train.table, of_test.table, request, notes)
    loaded, reader = _loaded(request), _function(arrays.load)

    held_out = read_inputs(of_test.inputs, event.marks(of_test.labels), domain, "test", reader, notes)
    known = None
    if of_train is not None:
        known = read_inputs(of_train.inputs, event.marks(of_train.labels), domain, "training", reader, notes)
    if known and known.shape != held_out.shape:
        raise InputError(f"the training {domain.noun} have the shape {known.shape}, and the test ones {held_out.shape}")
    network = _opened(loaded, known or held_out, domain, len(event.classes), request)
    notes += _how_it_is_fed(network)
    network = matched(network, event, known, held_out, notes, is_confirmed=asked.risk is not None)
    started, logits = time.perf_counter(), _logits(network, held_out)
    seconds, risks = time.perf_counter() - started, expit(logits)
    notes += _remarks(domain, held_out, risks)
    theirs = None if asked.risk is None else pick(of_test.table, [asked.risk], "test", "named by --risk")[asked.risk]
    patients = who.patients[1] if who.patients else _by_file(of_test, request)
    return Network(
        model=network,
        domain=domain,
        train=known,
        test=held_out,
        logits=logits,
        cohort=_cohort(held_out.labels, risks, request, patients),
        name=network.name,
        label=None if asked.label is None else str(asked.label),
        event=event.name,
        notes=tuple(notes),
        hashes={
            **({"train_values": known.digest} if known else {}),
            "test_values": held_out.digest,
            "predictions": digest(risks),
        },
        groups=who.groups,
        patients=who.patients if known and who.ids_in_both else None,
        risks_checked=None if theirs is None else compare_risks(risks, theirs, score=False),
        show_images=arrays.show_images,
        seconds_a_pass=seconds / len(held_out),
    )


def _domain(arrays: Arrays) -> Domain:
    unit, rate, bounds = arrays.unit, arrays.rate, arrays.range or ()
    if arrays.kind == "image":
        if unit or rate:
            raise InputError("--unit and --rate are for --kind waveform")
        return Images(*bounds)
    if arrays.kind != "waveform":
        raise InputError("a network needs --kind image or --kind waveform")
    units = {name.casefold(): name for name in MICROVOLTS} | {"µv".casefold(): "uV"}
    if str(unit).casefold() not in units or not 0 < (rate or 0) < math.inf:
        raise InputError("a waveform needs --unit (V, mV or uV) and --rate, its samples a second")
    return Waveforms(units[str(unit).casefold()], float(rate or 0), *bounds)


def _loaded(request: Request) -> Any:
    model = request.source.model
    if request.given_of("hosting"):
        hosted = assemble(request)
        return hosted.model if isinstance(hosted, OneOutput) else hosted  # a network chooses its own output
    return load_model(model, trust_pickle=request.source.trust_pickle) if is_source(model) else model


def _function(load: object) -> Callable[[str], Any] | None:
    if isinstance(load, str) and ":" in load:
        load = load_model(load)
    if load is not None and not callable(load):
        raise InputError("--load names a function from a path to an array, as module:function or file.py:function")
    return load


def _opened(model: Any, known: Inputs, domain: Domain, classes: int, request: Request) -> ArrayModel:
    return ArrayModel.of(
        model,
        known.take(stratified(known.labels, _TRIAL_ROWS, 0, at_least=_TRIAL_ROWS // 2)),
        output=request.source.model_output,
        classes=classes,
        device=request.arrays.device,
        bounds=(domain.low, domain.high),
        stored_shape=known.stored_shape,
    )


def _how_it_is_fed(network: ArrayModel) -> list[str]:
    feed, notes = network.feed, []
    if feed.taken != feed.shape:
        notes.append(f"The model gets each input in its own layout, of the shape {feed.taken}.")
    if feed.declared.takes_bytes:
        notes.append("The model takes 8-bit values, so it gets the range as whole numbers from 0 to 255.")
    return notes


def _logits(network: ArrayModel, inputs: Inputs) -> Array:
    return np.concatenate([network.logits(rows) for rows in inputs.batches(np.arange(len(inputs)), network.batch)])


def _by_file(part: sources.Part, request: Request) -> Array:
    """Without ids, the rows that name one file are still one patient's."""
    if isinstance(part.inputs, list) and "patient" not in request.declined:
        return np.asarray(pd.factorize(pd.Series(part.inputs))[0])
    return np.arange(len(part.labels))


def _cohort(labels: Array, risks: Array, request: Request, patients: Array) -> Cohort:
    threshold = request.outcome.threshold
    cut = float(np.nextafter(0.5, 1)) if threshold is None else threshold
    return Cohort(
        labels=labels,
        risk=risks,
        predicted=(risks >= cut).astype(np.int64),
        cut=cut,
        patients=patients,
        threshold_stated=threshold is not None,
        independent=request.tables.independent,
    )


def _remarks(domain: Domain, test: Inputs, risks: Array) -> list[str]:
    remarks = []
    if (auroc := Auroc(test.labels, risks)()) < _WORSE_THAN_CHANCE:
        remarks.append(
            f"Test AUROC is {auroc:.2f}: check that the model's output is the risk of the label 1, or the event."
        )
    if isinstance(domain, Waveforms):
        span = float(np.median(np.ptp(test.thumbnails, axis=1))) * MICROVOLTS[domain.unit]
        if not _USUAL_MICROVOLTS[0] < span < _USUAL_MICROVOLTS[1]:
            remarks.append(
                f"A typical waveform spans {span / 1000:.3g} mV. Check --unit, on which the tolerance rests."
            )
    return remarks
