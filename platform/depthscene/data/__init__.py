"""Data sets: their Arrow schema, their splits and the sources that they are read from."""
