"""Vectors to labels: the SVM, the classifier, the named methods and the model file."""
