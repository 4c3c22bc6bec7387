"""Learning rare events from weakly labelled recordings, and detecting them in new ones."""
