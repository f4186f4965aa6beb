"""From a user's file to a DataFrame, for every claim."""
