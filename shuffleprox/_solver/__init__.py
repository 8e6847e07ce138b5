"""The solver stages. They know nothing of scikit-learn or of labels."""
