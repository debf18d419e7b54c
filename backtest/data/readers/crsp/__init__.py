"""CRSP exports, legacy and CIZ: stock files, and the name and delisting tables that go with them."""
