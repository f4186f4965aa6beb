"""Why an audit makes no split of its own."""

ORIGINAL_SPLIT = (
    "No split is made for you, since only the original one will do: on rows that the model learned from it looks "
    "better than it is, and a leak of its training rows is missed"
)
