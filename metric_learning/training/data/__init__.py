"""What the train programs are fed."""
