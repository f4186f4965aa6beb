"""A page is a list of plain blocks, which one terminal renderer and one HTML renderer draw. They know no result."""
