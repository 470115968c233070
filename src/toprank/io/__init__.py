"""Files and tables: atomic writes, the overwrite guard and the table reader."""
