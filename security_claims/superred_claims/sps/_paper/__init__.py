"""The paper's score, its two profiles and its six models."""
