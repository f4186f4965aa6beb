"""Reviews, from their files to their outputs."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

from superred import InputError
from superred.command import write_json
from superred.files import AnyPath, write_file
from superred.progress import Progress
from superred_claims.sps._jobs.review.cards import card_outputs, write_cards
from superred_claims.sps._jobs.review.file import ReviewFile
from superred_claims.sps._jobs.review.report import reviews_page
from superred_claims.sps._jobs.review.review import Review, as_json, check_files, reviewed, with_distinct_names
from superred_claims.sps._request.parts import Outputs
from superred_claims.sps._request.request import CONSENTS
from superred_claims.sps._request.rules import check_no_python_file


def review(
    path: AnyPath,
    *,
    json: AnyPath | None = None,
    html: AnyPath | None = None,
    cards: AnyPath | None = None,
    store: AnyPath | None = None,
    trust_pickle: bool = False,
    send_rows: bool = False,
) -> Review:
    """Audit each model of a file on each of its tables, as `superred review` does.

    Args:
        path: The review's TOML file: see docs/guides/review.md.
        json: Where to write the review as JSON.
        html: Where to write the record.
        cards: A folder, to write a model card for each model.
        store: A file in which to record the audits, and from which to resume. It holds patients' rows.
        trust_pickle: Whether its models may be pickles, which can run any code.
        send_rows: Whether patients' rows may be sent off this machine.

    Returns:
        The review, whatever its verdicts. `superred.testing.assert_holds` gates on it.

    Raises:
        InputError: If the file or an output is faulty. A model that cannot be audited is "INCONCLUSIVE".
    """
    if not all(isinstance(each, bool) for each in (trust_pickle, send_rows)):
        raise InputError("trust_pickle and send_rows are True or False")
    granted = [name for name, given in zip(CONSENTS, (trust_pickle, send_rows), strict=True) if given]
    paths = {"json": json, "html": html, "store": store}
    outputs = Outputs(**{name: Path(each) for name, each in paths.items() if each is not None}).from_here()
    folder = None if cards is None else Path(cards).expanduser().absolute()
    reviews = reviews_of([Path(path)], granted, outputs, folder)
    write_reviews(reviews, outputs, folder)
    return reviews[0]


def reviews_of(
    paths: Sequence[Path],
    granted: Collection[str],
    outputs: Outputs,
    cards: Path | None,
    *,
    junit: Path | None = None,
    cluster: str | None = None,
) -> list[Review]:
    """The outputs must be absolute, since each file's audits run in its own folder. They are checked first."""
    check_no_python_file(outputs)
    files = with_distinct_names([ReviewFile.load(path, granted) for path in paths])
    written = [path for path in (outputs.json, outputs.html, junit) if path]
    if cards:
        written += card_outputs(cards, [model for file in files for model in file.audits])
    check_files(files, written, outputs.store)
    with Progress() as progress:
        return [reviewed(file, progress, store=outputs.store, cluster=cluster) for file in files]


def write_reviews(reviews: Sequence[Review], outputs: Outputs, cards: Path | None) -> None:
    if outputs.json:
        write_json(outputs.json, as_json(reviews))
    if outputs.html:
        write_file(outputs.html, reviews_page(reviews).html())
    if cards:
        write_cards(cards, reviews)
