# From the top of the checkout:
#     docker build -f deploy/Dockerfile -t allskyz .
#     docker run --rm --user "$(id -u)" -v "$PWD:/data" allskyz run run.toml
# For Apptainer, convert that image:
#     apptainer build allskyz.sif docker-daemon://allskyz:latest
#     apptainer run allskyz.sif run run.toml
#
# Tried: the same install into a fresh environment, and running from a read-only install and home folder.
# Not tried: building or running the image, with either tool.
# `submit` needs the batch system's commands, which a container lacks. Run it within one job, or use --scheduler.

FROM python:3.11-slim
COPY pyproject.toml README.md /source/
COPY pipeline /source/pipeline
RUN pip install --no-cache-dir '/source[s3]' && rm -r /source

# Code is compiled for the processor at hand on first use. Mount a folder here to keep it between runs.
ENV NUMBA_CACHE_DIR=/tmp/numba MPLCONFIGDIR=/tmp/matplotlib
WORKDIR /data
ENTRYPOINT ["allskyz"]
