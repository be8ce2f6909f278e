"""The parts of training that every autoencoder brings along, to any Trainer."""
