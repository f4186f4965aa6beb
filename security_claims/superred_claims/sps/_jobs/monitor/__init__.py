"""Hold each period of a log to the rows on which the model was accepted."""
