"""What the three families of estimators share: one base class, and one way to handle class labels."""
