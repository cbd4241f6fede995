"""The public data that the voice activity network is never trained on."""

NEW_NOISES = "chainsaw", "fire-crackling", "sea-waves"
_HELD_OUT = (
    # Speakers.
    *(f"read-speech/{speaker}*" for speaker in ("049", "057", "061", "064")),
    *(f"tts/{voice}*" for voice in ("clara", "neil", "paige", "sagar", "sid")),
    *("languages/en-*", "languages/fr-*", "overlap-*/*"),
    # Recordings.
    *(f"calls/{call}*" for call in ("0002", "010e", "02e4", "a7cc")),
    *(f"rooms/{clip}*" for clip in ("dev00", "tst01", "trn07", "trn09")),
    # Three kinds of noise, and ESC-10's fourth fold of the other five.
    *(f"noise/{kind}/*" for kind in NEW_NOISES),
    "noise/*/4-*",
    # One of the three artists.
    "moh/manolo_camp*",
)


def is_held_out(path):
    return any(map(path.match, _HELD_OUT))
