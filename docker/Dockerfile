# docker build -f docker/Dockerfile -t omop-gram .
# For CUDA, add --build-arg TORCH_INDEX=https://pypi.org/simple, and run with --gpus all.
FROM python:3.15-slim

ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
RUN pip install --index-url "$TORCH_INDEX" torch

COPY pyproject.toml README.md LICENSE /src/
COPY omop_gram /src/omop_gram
COPY sql /src/sql
RUN pip install /src

RUN useradd --create-home --uid 1000 omop && install -d -o omop -g omop /job
USER 1000
WORKDIR /job
ENTRYPOINT ["omop-gram"]
CMD ["run"]
