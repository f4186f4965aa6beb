"""A network on images or waveforms, as the subject of an audit."""
