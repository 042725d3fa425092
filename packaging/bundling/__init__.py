"""The steps of build.py. `shipped/` holds the files that go into the installers."""
