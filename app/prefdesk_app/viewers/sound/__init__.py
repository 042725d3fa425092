"""Recordings and sound tracks: their waveforms, and their way to the sound device."""
