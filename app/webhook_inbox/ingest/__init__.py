"""From a verified delivery to committed rows."""
