"""An ensemble of density networks, and the perceptrons that it and the classifier are made of."""
