"""From a path to grids of cells, whatever the file's format."""
