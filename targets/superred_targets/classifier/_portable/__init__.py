"""The one reading of each library's models: what they take, and what their answers mean.

The adapters call it in this process, and `serve.py` calls it in the user's interpreter. So it keeps to Python 3.6,
needs only numpy and the model's own library, and imports nothing else of superred's.
"""
