"""From vectors to answers: a file for each head, and what they share."""
