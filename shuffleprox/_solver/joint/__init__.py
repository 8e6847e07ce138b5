"""The multi-class hinge: one problem whose model has a line for each class."""
