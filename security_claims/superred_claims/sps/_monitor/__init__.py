"""`monitor`: each period of a log, held to the rows on which the model was accepted."""
