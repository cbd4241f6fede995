# One image for each service:
#   docker build --build-arg SERVICE=audio --tag talkgauge-audio .
# SERVICE is gateway, checks, audio, sql, judge, transcribe or monitor. The default, all, serves those
# that score in one process. With --build-arg MODEL=whisper:small, the image holds that speech model.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
RUN python -m venv /opt/installer && /opt/installer/bin/pip install --no-cache-dir uv==0.14.0
ARG SERVICE=all
COPY . /opt/source
RUN python -m venv --without-pip /opt/talkgauge \
 && /opt/installer/bin/uv pip install --python /opt/talkgauge/bin/python --compile-bytecode \
      --link-mode copy --constraint /opt/source/constraints.txt "/opt/source[${SERVICE}]"
ENV NUMBA_CACHE_DIR=/opt/numba
RUN mkdir /opt/numba \
 && case "${SERVICE}" in audio|all) /opt/talkgauge/bin/python -m talkgauge_audio.warm;; esac
ARG MODEL=
ENV HF_ASSETS_CACHE=/opt/models
RUN mkdir /opt/models \
 && case "${SERVICE}" in transcribe|all) \
      TALKGAUGE_TRANSCRIBE_MODEL="${MODEL:-off}" /opt/talkgauge/bin/python -m talkgauge_transcribe.warm;; \
    esac

FROM ${BASE}
ARG SERVICE=all
ARG MODEL=
COPY --from=build /opt/talkgauge /opt/talkgauge
# numba passes over a cache that it cannot write to, and adds to it on another model of CPU.
COPY --from=build --chown=10001:10001 /opt/numba /opt/numba
COPY --from=build --chown=10001:10001 /opt/models /opt/models
ENV PATH=/opt/talkgauge/bin:${PATH} \
    NUMBA_CACHE_DIR=/opt/numba \
    HF_ASSETS_CACHE=/opt/models \
    TALKGAUGE_TRANSCRIBE_MODEL=${MODEL} \
    HOME=/tmp \
    SERVICE=${SERVICE} \
    TALKGAUGE_LISTEN=0.0.0.0:50051
USER 10001:10001
EXPOSE 50051
CMD ["sh", "-c", "exec talkgauge serve ${SERVICE#all}"]
