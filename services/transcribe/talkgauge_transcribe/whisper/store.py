"""Finds a Whisper model in a folder, in the cache or on the model hub, and converts it once."""

import hashlib
import json
import tempfile
from pathlib import Path

from talkgauge.v1.result_pb2 import ERROR_CODE_NOT_CONFIGURED, ERROR_CODE_UNAVAILABLE
from talkgauge_common.outcomes import Failure

_ENGLISH_TOO = ("tiny", "base", "small", "medium")
_SIZES = {
    **{size: size for size in (*_ENGLISH_TOO, "large-v2", "large-v3", "large-v3-turbo")},
    **{f"{size}.en": f"{size}.en" for size in _ENGLISH_TOO},
    "large": "large-v3",
    "turbo": "large-v3-turbo",
}


def model_folder(name: str) -> Path:
    """The folder that holds the model in CTranslate2's format. Raises Failure."""
    folder = Path(name).expanduser()
    if name in _SIZES:
        return _from_hub(f"openai/whisper-{_SIZES[name]}")
    if folder.is_dir():
        return _from_folder(folder.resolve())
    if name.count("/") == 1 and name[0].isalnum():
        return _from_hub(name)
    sizes = ", ".join((*_ENGLISH_TOO, "large", "turbo"))
    raise _unusable(name, f"it is not a folder, a hub id or a size ({sizes})")


def _from_folder(folder: Path) -> Path:
    if (folder / "model.bin").is_file():
        return folder
    if not (shards := sorted(folder.glob("model*.safetensors"))):
        raise _unusable(str(folder), "the folder has no model.bin or model.safetensors")
    version = repr([(shard, shard.stat().st_mtime_ns) for shard in shards])
    target = _cache() / hashlib.sha256(version.encode()).hexdigest()[:16]
    return target if target.is_dir() else _convert(folder, target)


def _from_hub(repository: str) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download

    # What was converted before is used without asking the hub anything.
    if (target := _cache() / repository.replace("/", "--")).is_dir():
        return target
    try:
        config = Path(hf_hub_download(repository, "config.json"))
        if "d_model" not in json.loads(config.read_bytes()):  # It is already converted.
            patterns = ["model.bin", "*.json", "*.txt"]
            return Path(snapshot_download(repository, allow_patterns=patterns))
        for file in ("tokenizer.json", "generation_config.json", "model.safetensors"):
            hf_hub_download(repository, file)
    except Exception as error:  # The hub's client raises those of its HTTP library too.
        reason = (
            f"the speech model {repository} could not be downloaded ({type(error).__name__}):"
            " check its name and the network, or set TALKGAUGE_TRANSCRIBE_MODEL to whisper:FOLDER"
        )
        raise Failure(ERROR_CODE_UNAVAILABLE, reason, retryable=True) from None
    return _convert(config.parent, target)


def _convert(source: Path, target: Path) -> Path:
    from talkgauge_transcribe.whisper.convert import convert

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        (draft := Path(scratch) / "model").mkdir()
        convert(source, draft)
        try:
            draft.rename(target)
        except OSError:
            if not target.is_dir():  # Otherwise another process finished first.
                raise
    return target


def _cache() -> Path:
    from huggingface_hub.constants import HF_ASSETS_CACHE

    return Path(HF_ASSETS_CACHE) / "talkgauge" / "whisper-int8"


def _unusable(name: str, cause: str) -> Failure:
    reason = f"TALKGAUGE_TRANSCRIBE_MODEL names the Whisper model '{name}', but {cause}"
    return Failure(ERROR_CODE_NOT_CONFIGURED, reason)
