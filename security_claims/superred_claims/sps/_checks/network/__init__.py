"""The checks of a network on images or waveforms."""
