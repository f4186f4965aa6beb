"""Reports for the terminal, the page and `compare`. Each loops over the sections, and knows no check by name."""
