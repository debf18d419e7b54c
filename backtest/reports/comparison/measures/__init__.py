"""What is measured and tested on a lineup in one period. Together these make the columns of a comparison."""
