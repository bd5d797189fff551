# Any Debian image with Python 3.14 or later will do as the base.
ARG BASE=docker.io/library/python:3.15-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir 'uv>=0.14'
ARG EXTRAS="--extra s3 --extra postgres --extra delta --extra dask"
ENV UV_PROJECT_ENVIRONMENT=/opt/truerate UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /source
COPY pyproject.toml uv.lock README.md LICENSE ./
RUN /opt/uv/bin/uv sync --locked --no-dev --no-install-project ${EXTRAS}
COPY sql sql
COPY job job
RUN /opt/uv/bin/uv sync --locked --no-dev --no-editable ${EXTRAS} && rm /opt/truerate/.lock

FROM ${BASE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home truerate \
    && install -d -o truerate /job/output
COPY --from=build /opt/truerate /opt/truerate

# The job itself. Here it is the flights example: copy your own settings, queries and bundles.
WORKDIR /job
COPY truerate.toml ./
COPY sql/*.sql sql/
COPY artifacts artifacts
COPY job/truerate/example/*.parquet job/truerate/example/

USER 10001:10001
ENV PATH=/opt/truerate/bin:$PATH HOME=/tmp
ENTRYPOINT ["truerate"]
CMD ["run"]
