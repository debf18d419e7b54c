"""One audit of the numbers, whatever their source. It corrects what is certain and refuses the rest."""
