"""Patients, models and evidence that the tests of several checks share."""
