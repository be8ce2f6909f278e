"""How configs and checkpoints are saved, and how older ones become today's."""
