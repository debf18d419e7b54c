"""The mathematics that estimators share."""
