"""Tables that each have a layout of their own, since their rows are not those of a comparison."""
