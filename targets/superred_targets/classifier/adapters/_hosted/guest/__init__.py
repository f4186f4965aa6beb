"""The code that runs in the user's interpreter. It keeps to Python 3.6, and needs only numpy."""
