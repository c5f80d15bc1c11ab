"""Results in files: written atomically, and for `.nc` with a format version and a checksum."""
