# From the repository's root: docker build --file deploy/Dockerfile --tag otel-traj:0.1.0 .
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY otel_traj otel_traj
COPY collector/otel_traj_collector collector/otel_traj_collector
RUN python -m venv /opt/otel-traj \
    && /opt/otel-traj/bin/pip install --no-cache-dir --constraint constraints.txt ".[server]"
# The embedding model (23 MB) is part of the image, so that a container downloads nothing and needs no cache.
RUN HF_HUB_DISABLE_TELEMETRY=1 /opt/otel-traj/bin/hf download Xenova/all-MiniLM-L6-v2 \
        tokenizer.json onnx/model_quantized.onnx --local-dir /opt/otel-traj/model \
    && chmod -R a+rX /opt/otel-traj/model

FROM ${BASE}
RUN useradd --uid 10001 --user-group --no-create-home otel-traj \
    && install -d -o otel-traj -g otel-traj -m 700 /var/lib/otel-traj
COPY --from=build /opt/otel-traj /opt/otel-traj
# The root can be read-only. Mount /tmp, and the data folder too if you use the embedded database.
ENV PATH=/opt/otel-traj/bin:$PATH \
    HOME=/tmp \
    OTEL_TRAJ_HOST=0.0.0.0 \
    OTEL_TRAJ_DATA_DIR=/var/lib/otel-traj \
    OTEL_TRAJ_EMBEDDING_MODEL_DIR=/opt/otel-traj/model
# A number, since Kubernetes cannot tell from a name that it is not root.
USER 10001:10001
EXPOSE 6318 6317
ENTRYPOINT ["otel-traj"]
CMD ["serve"]
