"""What is audited. The folders hold one kind of subject each, and the files what they share."""
