"""Whisper on this machine, run by CTranslate2."""
