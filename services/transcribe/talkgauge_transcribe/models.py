"""Loads the speech model that the settings name."""

from talkgauge.v1.result_pb2 import ERROR_CODE_NOT_CONFIGURED
from talkgauge_common.outcomes import Failure
from talkgauge_transcribe.recognizer import Recognizer
from talkgauge_transcribe.settings import Settings


def load(settings: Settings, threads: int) -> Recognizer:
    """It may have to be downloaded first. Raises Failure."""
    kind, _, name = settings.transcribe_model.partition(":")
    if kind == "openai":
        from talkgauge_transcribe.endpoint import Endpoint

        key = settings.transcribe_api_key
        return Endpoint(name, settings.transcribe_base_url, key.get_secret_value() if key else None)

    from safetensors import SafetensorError

    from talkgauge_transcribe.whisper.model import Whisper
    from talkgauge_transcribe.whisper.store import model_folder

    try:
        return Whisper(model_folder(name), settings.transcribe_device, threads)
    except (OSError, RuntimeError, ValueError, LookupError, TypeError, SafetensorError) as error:
        reason = f"the speech model {settings.transcribe_model} could not be loaded: {error}"
        raise Failure(ERROR_CODE_NOT_CONFIGURED, reason) from None
